# The controller makes, copies, expands and deletes volumes. It mounts nothing.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gfs-csi-controller
spec:
  selector:
    matchLabels: {app: gfs-csi-controller}
  template:
    metadata:
      labels: {app: gfs-csi-controller}
    spec:
      serviceAccountName: gfs-csi-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gfs-csi
          image: gfs-csi
          args: ["--endpoint=unix:///csi/csi.sock", --node=controller, --keys=/keys]
          envFrom:
            - configMapRef: {name: gfs-cluster}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: keys, mountPath: /keys, readOnly: true}
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=2m]
          securityContext: *confined
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v2.2.1
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=2m, --handle-volume-inuse-error=false]
          securityContext: *confined
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=2m]
          securityContext: *confined
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: socket
          emptyDir: {}
        - name: keys
          secret: {secretName: gfs-keys, defaultMode: 0440}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gfs-csi-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gfs-csi-controller
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattributesclasses]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshotcontents]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gfs-csi-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gfs-csi-controller}
subjects:
  - {kind: ServiceAccount, name: gfs-csi-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gfs-csi-leader-election
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gfs-csi-leader-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gfs-csi-leader-election}
subjects:
  - {kind: ServiceAccount, name: gfs-csi-controller}
