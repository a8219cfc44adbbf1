package kubernetes

import (
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
)

// TestSanity runs the suite that the Kubernetes project has for all drivers. It can run only once in a process.
func TestSanity(t *testing.T) {
	n, config := startNode(t, small(t)), sanity.NewTestConfig()
	config.Address, config.TargetPath, config.StagingPath = n.endpoint(), n.dir+"/target", n.dir+"/staging"
	sanity.Test(t, config)
}
