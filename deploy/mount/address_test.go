package mount

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// enterNamespace gives the test's thread, and so the programs that it runs, a network of their own. The thread ends with the test.
func enterNamespace(t *testing.T) {
	runtime.LockOSThread()
	require.NoError(t, syscall.Unshare(syscall.CLONE_NEWNET))
	run(t, "ip", "link", "set", "dev", "lo", "up")
}

func addLink(t *testing.T, name, mac string) {
	run(t, "ip", "link", "add", "name", name, "address", mac, "type", "veth", "peer", "name", name+"-vpc")
	run(t, "ip", "link", "set", "dev", name+"-vpc", "up")
}

// serveMetadata stands in for the instance metadata service, on the namespace's loopback. It takes only IMDSv2.
func serveMetadata(t *testing.T) (endpoint string) {
	const macs = "/latest/meta-data/network/interfaces/macs/"
	answers := map[string]string{
		macs + "02:00:00:00:00:01/local-ipv4s": "10.0.1.100", macs + "02:00:00:00:00:02/local-ipv4s": "10.0.1.70\n10.0.1.74",
		macs + "02:00:00:00:00:02/subnet-ipv4-cidr-block": "10.0.1.64/26",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := answers[r.URL.Path]; r.Method == http.MethodPut && r.URL.Path == "/latest/api/token" {
			_, _ = w.Write([]byte("token"))
		} else if answer != "" && r.Header.Get("X-aws-ec2-metadata-token") == "token" {
			_, _ = w.Write([]byte(answer))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStableAddressIsBroughtUpWhereTheImageLeavesItDown(t *testing.T) {
	h := newHost(t, "")
	h.attach(t, nvme(volumeID))
	enterNamespace(t)
	addLink(t, "ens5", "02:00:00:00:00:01")
	run(t, "ip", "link", "set", "dev", "ens5", "up")
	run(t, "ip", "address", "add", "10.0.1.100/26", "dev", "ens5")
	run(t, "ip", "route", "add", "default", "via", "10.0.1.65")
	settings := []string{"FORMAT=blank", "ADDRESS=10.0.1.74", "IMAGE_SECONDS=1", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + serveMetadata(t)}

	waiting := h.script(t, settings...)
	output, err := waiting.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, waiting.Start())
	lines := bufio.NewScanner(output)
	next := func() string { lines.Scan(); return lines.Text() }
	require.Contains(t, next(), "Waiting for "+volumeID)
	require.Equal(t, "Waiting for the interface that has 10.0.1.74 to be attached", next())
	addLink(t, "ens6", "02:00:00:00:00:02")
	require.Equal(t, "Brought 10.0.1.74 up on ens6, because the image did not configure it", next())
	require.NoError(t, waiting.Wait())

	require.Contains(t, run(t, "ip", "route", "get", "10.0.9.9", "from", "10.0.1.74"), "via 10.0.1.65 dev ens6")
	require.Contains(t, run(t, "ip", "route", "get", "10.0.1.80", "from", "10.0.1.74"), "dev ens6")
	require.Contains(t, run(t, "ip", "route", "get", "10.0.1.80"), "dev ens5", "other traffic goes as before")
	said, err := h.script(t, settings...).CombinedOutput()
	require.NoError(t, err)
	require.NotContains(t, string(said), "Brought", "an address that is up is left alone")
}
