//go:build clients

package s3test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// shell runs a script in a directory with a tree of files in it. The clients get the endpoint and the
// credentials, and no other settings: none of the machine's, and none from an instance's metadata.
func (s *site) shell(scheme, script string) string {
	s.t.Helper()
	home, endpoint := s.t.TempDir(), scheme+"://"+s.daemon.Address
	for name, size := range map[string]int{"empty": 0, "a-b": 1, "a/b": 100, "a0": 5000, "a/café +%&'.txt": 70_000, "deep/er/large": 30 << 20} {
		cluster.Must(s.t, os.MkdirAll(filepath.Dir(home+"/tree/"+name), 0o755))
		cluster.Must(s.t, os.WriteFile(home+"/tree/"+name, cluster.Bytes(uint64(size), size), 0o644))
	}
	cmd := exec.CommandContext(s.t.Context(), "bash", "-euxo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = home, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LANG=C.UTF-8", "DIR=" + s.dir, "TESTDATA=" + must(filepath.Abs("testdata")),
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=" + s.secrets.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.secrets.SecretKey, "AWS_EC2_METADATA_DISABLED=true",
	}
	if scheme == "https" {
		cmd.Env = append(cmd.Env, "AWS_CA_BUNDLE="+s.cluster.Keys+"/ca.crt")
	}
	return cluster.Succeed(s.t, cmd)
}

// withBothSchemes runs a test over each, since clients frame and sign their bodies differently.
func withBothSchemes(t *testing.T, test func(s *site, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			s := newSite(t)
			host, _, _ := net.SplitHostPort(s.daemon.Address)
			own := t.TempDir()
			s.cluster.Ctl("keys", "issue", own, "--role", "client", "--s3", "--host", host)
			s.daemon = s.cluster.StartS3("--root", s.root, "--keys", own)
			test(s.with(s.secrets), scheme)
		})
	}
}

func TestAWSCommand(t *testing.T) {
	cluster.NeedProgram(t, "aws", "awscli")
	withBothSchemes(t, func(s *site, scheme string) {
		s.shell(scheme, `
			aws s3 sync tree s3://data
			diff -r tree "$DIR"
			test -z "$(aws s3 sync tree s3://data)"
			echo new >"$DIR/deep/from the mount"
			aws s3 mb s3://second
			aws s3 sync s3://data s3://second
			aws s3 sync s3://second back
			diff -r back "$DIR"
			aws s3 sync --delete tree s3://data
			diff -r tree "$DIR"
			aws s3 rb --force s3://second
			test ! -e "$DIR/../second"`)
	})
}

func TestBoto3(t *testing.T) {
	withBothSchemes(t, func(s *site, scheme string) { s.shell(scheme, `python3 "$TESTDATA/boto.py"`) })
}

func TestRclone(t *testing.T) {
	cluster.NeedProgram(t, "rclone", "rclone")
	newSite(t).shell("http", `
		rclone config create gfs s3 provider=Other endpoint="$AWS_ENDPOINT_URL" access_key_id="$AWS_ACCESS_KEY_ID" secret_access_key="$AWS_SECRET_ACCESS_KEY" >/dev/null
		rclone sync tree gfs:data
		rclone check tree gfs:data 2>&1 | tee said
		if grep 'could not be checked' said; then exit 1; fi
		diff -r tree "$DIR"
		touch -d 2020-01-01 tree/a0
		cp tree/a/b tree/b
		cp tree/a/b "$DIR/b"
		rclone check tree gfs:data
		rclone sync tree gfs:data
		rclone check --download tree gfs:data
		echo damage | dd of="$DIR/a0" conv=notrunc
		if rclone check --download tree gfs:data; then exit 1; fi
		rclone purge gfs:data/deep
		test ! -e "$DIR/deep"`)
}

func TestRestic(t *testing.T) {
	cluster.NeedProgram(t, "restic", "restic")
	newSite(t).shell("http", `
		export RESTIC_REPOSITORY="s3:$AWS_ENDPOINT_URL/data/repository" RESTIC_PASSWORD=secret
		restic init
		restic backup tree
		rm tree/deep/er/large
		restic backup tree
		restic check --read-data
		restic forget --keep-last 1 --prune
		restic --repo "$DIR/repository" check --read-data
		restic restore latest --target back
		diff -r tree back/tree`)
}

func TestParquet(t *testing.T) { newSite(t).shell("http", `python3 "$TESTDATA/parquet.py"`) }
