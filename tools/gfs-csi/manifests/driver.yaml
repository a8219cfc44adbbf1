apiVersion: v1
kind: Namespace
metadata:
  name: gfs-csi
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: gfs.csi
spec:
  attachRequired: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gfs
provisioner: gfs.csi
allowVolumeExpansion: true
reclaimPolicy: Delete
