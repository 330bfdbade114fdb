package process

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"time"
)

var motoAddress = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)`)

// StartMoto runs moto's server on a free port of loopback, as the given account.
func StartMoto(account, logPath string) (server *Process, url string, err error) {
	program, err := Tool("moto_server")
	if err != nil {
		return nil, "", err
	}
	cmd := exec.Command(program, "--host", "127.0.0.1", "--port", "0")
	cmd.Env = append(os.Environ(), "MOTO_ACCOUNT_ID="+account)
	if server, err = Start(cmd, logPath); err != nil {
		return nil, "", err
	}
	for {
		said, _ := os.ReadFile(logPath)
		if address := motoAddress.FindSubmatch(said); address != nil {
			return server, string(address[1]), nil
		}
		select {
		case <-server.Exited:
			return nil, "", errors.New("moto did not start: " + string(said))
		case <-time.After(50 * time.Millisecond):
		}
	}
}
