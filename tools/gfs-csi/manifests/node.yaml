# Each node's driver starts mounts on the host, outside its pod, so that they outlive it.
# If the kubelet's directory is not /var/lib/kubelet, change that throughout.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gfs-csi-node
spec:
  selector:
    matchLabels: {app: gfs-csi-node}
  template:
    metadata:
      labels: {app: gfs-csi-node}
    spec:
      hostPID: true # The way to the host's namespaces is through its first process.
      hostNetwork: true # The driver then finds the masters as the mounts do.
      dnsPolicy: Default
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: gfs-csi
          image: gfs-csi
          args:
            - --endpoint=unix:///var/lib/kubelet/plugins/gfs.csi/csi.sock
            - --node=$(NODE)
            - --keys=/keys
            - --host-dir=/var/lib/kubelet/plugins/gfs.csi.host
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          envFrom:
            - configMapRef: {name: gfs-cluster}
          securityContext:
            privileged: true
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: keys, mountPath: /keys, readOnly: true}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/gfs.csi/csi.sock
          securityContext:
            runAsUser: 0 # Both sockets are root's.
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
      volumes:
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/gfs.csi, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: keys
          secret: {secretName: gfs-keys, defaultMode: 0400}
