package wire

import "testing"

func TestOnlyAFallToAnAncestorIsUnmounted(t *testing.T) {
	for points, want := range map[[2]string]bool{
		{"/disk", "/"}: true, {"/srv/disk", "/srv"}: true,
		{"/disk", "/disk"}: false, {"/", "/"}: false, {"/", "/disk"}: false, {"/disk10", "/disk1"}: false, {"", "/"}: false, {"/disk", ""}: false,
	} {
		if Unmounted(points[0], points[1]) != want {
			t.Errorf("from %q to %q: want %v", points[0], points[1], want)
		}
	}
}
