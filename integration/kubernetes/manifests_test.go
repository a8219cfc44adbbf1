//go:build workloads

package kubernetes

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// startAPIServer runs one on the loopback of the tests' own network, and returns its kubectl.
func startAPIServer(t *testing.T) func(input string, args ...string) *exec.Cmd {
	cluster.NeedRoot(t)
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if _, err := exec.LookPath(program); err != nil {
			cluster.Unable(t, "run make test-kubernetes, which installs it: %v", err)
		}
	}
	dir, token := t.TempDir(), rand.Text()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	cluster.Must(t, err)
	cluster.Must(t, os.WriteFile(dir+"/key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	cluster.Must(t, os.WriteFile(dir+"/tokens", []byte(token+",admin,admin,system:masters\n"), 0o600))
	cluster.Must(t, os.WriteFile(dir+"/config", nil, 0o600))
	const etcd = "http://127.0.0.1:2379"
	for _, args := range [][]string{
		{"etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd, "--listen-peer-urls=http://127.0.0.1:2380"},
		{
			"kube-apiserver", "--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC", "--allow-privileged", "--service-cluster-ip-range=10.0.0.0/24",
			"--service-account-issuer=https://127.0.0.1:6443", "--service-account-key-file=key", "--service-account-signing-key-file=key",
		},
	} {
		var log strings.Builder
		server := exec.CommandContext(t.Context(), args[0], args[1:]...)
		server.Dir, server.Stderr = dir, &log
		cluster.Must(t, server.Start())
		t.Cleanup(func() {
			if _ = server.Wait(); t.Failed() {
				t.Logf("the end of the log of %s:\n%s", args[0], log.String()[max(log.Len()-1000, 0):])
			}
		})
	}
	kubectl := func(input string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{
			"--kubeconfig", dir + "/config", "--cache-dir", dir, "--server=https://127.0.0.1:6443", "--token", token,
			"--certificate-authority", dir + "/apiserver.crt", "--warnings-as-errors",
		}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return cmd
	}
	cluster.Eventually(t, "the API server", func() bool { return kubectl("", "get", "--raw=/readyz").Run() == nil })
	return kubectl
}

func TestManifestsAreAcceptedByAnAPIServer(t *testing.T) {
	kubectl := startAPIServer(t)
	t.Log(cluster.Succeed(t, kubectl("", "apply", "--validate=strict", "-k", "../../tools/gfs-csi/manifests")))
	cluster.Contains(t, cluster.Succeed(t, kubectl("", "auth", "can-i", "create", "persistentvolumes", "-A", "--as=system:serviceaccount:gfs-csi:gfs-csi-controller")), "yes")

	// No controller runs here to make the pods, which face checks of their own.
	cluster.Succeed(t, kubectl("", "create", "serviceaccount", "default", "-n", "gfs-csi"))
	for _, owner := range []string{"daemonset/gfs-csi-node", "deployment/gfs-csi-controller"} {
		spec := cluster.Succeed(t, kubectl("", "get", owner, "-n", "gfs-csi", "-o", "jsonpath={.spec.template.spec}"))
		pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": "gfs-csi"}, "spec": ` + spec + "}"
		cluster.Succeed(t, kubectl(pod, "create", "--dry-run=server", "-f", "-"))
		cluster.Succeed(t, kubectl("", "label", "--overwrite", "namespace", "gfs-csi", "pod-security.kubernetes.io/enforce=restricted")) // For the controller.
		var parsed struct{ Containers []struct{ Args []string } }
		cluster.Must(t, json.Unmarshal([]byte(spec), &parsed))
		cluster.Succeed(t, exec.Command("gfs-csi", append(parsed.Containers[0].Args, "--help")...))
	}

	page, err := os.ReadFile("../../docs/kubernetes.md")
	cluster.Must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Error("the page has no examples")
	}
	for _, example := range examples {
		t.Log(cluster.Succeed(t, kubectl(string(example[1]), "apply", "--validate=strict", "-f", "-")))
	}
}
