# See docs/kubernetes.md. Put in the name of your image, and the masters' addresses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gfs-csi
resources: [driver.yaml, controller.yaml, node.yaml]
images:
  - name: gfs-csi
    newName: registry.example.com/gfs-csi
    newTag: "1"
configMapGenerator:
  - name: gfs-cluster
    literals:
      - GFS_MASTERS=10.0.0.1:7301,10.0.0.2:7301,10.0.0.3:7301
      - GFS_ROOT=/kubernetes
