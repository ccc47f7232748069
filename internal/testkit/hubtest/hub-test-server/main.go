// Command hub-test-server runs a command against a Hub test server of its own, on loopback.
//
//	go run ./internal/testkit/hubtest/hub-test-server [-image-path DIRS] [-requests FILE] COMMAND [ARG...]
//
// The command gets HF_ENDPOINT and HF_TOKEN. The server and its Jobs end with it, and its exit code is passed on.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/hfpipe/hfpipe/internal/testkit/hubtest"
)

func main() {
	imagePath := flag.String("image-path", "", "the PATH of every Job (default: the system's programs), as `DIRS`")
	requests := flag.String("requests", "", "at the end, list every request in `FILE`")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: hub-test-server [-image-path DIRS] [-requests FILE] COMMAND [ARG...]")
		os.Exit(2)
	}
	err := serve(flag.Args(), *imagePath, *requests)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(1, exit.ExitCode()))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "hub-test-server:", err)
		os.Exit(3)
	}
}

func serve(command []string, imagePath, requestsFile string) error {
	server := hubtest.New()
	defer server.Close()
	if imagePath != "" {
		server.Image = []string{"PATH=" + imagePath}
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), server.Env()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received)
		}
	}()
	err := cmd.Wait()
	if violations := server.Violations(); len(violations) > 0 {
		return errors.New(violations[0])
	}
	if requestsFile == "" {
		return err
	}
	var list []byte
	for _, request := range server.Requests() {
		list = fmt.Appendln(list, request)
	}
	return errors.Join(err, os.WriteFile(requestsFile, list, 0o644))
}
