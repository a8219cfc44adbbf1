# This needs the snapshot CRDs and controller of kubernetes-csi/external-snapshotter.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: gfs
driver: gfs.csi
deletionPolicy: Delete
