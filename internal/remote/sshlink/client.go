package sshlink

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hfpipe/hfpipe/internal/sys/proc"
	"github.com/hfpipe/hfpipe/internal/text/redact"
	"github.com/hfpipe/hfpipe/pkg/fault"
)

// forced wins over the user's configuration, since ssh keeps the first value that it meets.
var forced = []string{
	"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no", "PreferredAuthentications=publickey",
	"ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "Tunnel=no",
	"ControlMaster=no", "ControlPath=none", // a shared connection has the forwarding of whoever opened it
	"RequestTTY=no", "RemoteCommand=none", "PermitLocalCommand=no", "AddKeysToAgent=no", "LogLevel=ERROR",
	"ServerAliveInterval=15", "ServerAliveCountMax=4",
}

// forcedIfKnown are refused by ssh before 8.7.
var forcedIfKnown = map[string]string{"sessiontype": "default", "stdinnull": "no", "forkafterauthentication": "no"}

// prompting would let the ssh of a jump host, which gets none of our options, ask in a window.
var prompting = []string{"DISPLAY", "WAYLAND_DISPLAY", "SSH_ASKPASS", "SSH_ASKPASS_REQUIRE"}

// Client is how to run ssh for one machine.
type Client struct {
	Address
	// Timeout bounds connecting and logging in.
	Timeout time.Duration

	options, environ []string
}

// NewClient has ssh read its configuration, which is the file config if that is not empty. It makes no connection.
// ssh gets environ, less the variables that the configuration would send.
func NewClient(ctx context.Context, address Address, config string, environ []string) (*Client, error) {
	c := &Client{Address: address, Timeout: 30 * time.Second, environ: without(environ, prompting)}
	for _, option := range forced {
		c.options = append(c.options, "-o", option)
	}
	if config != "" {
		c.options = append(c.options, "-F", config)
	}
	if address.User != "" {
		c.options = append(c.options, "-l", address.User)
	}
	if address.Port != 0 {
		c.options = append(c.options, "-p", strconv.Itoa(address.Port))
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cmd := c.command(limited, "-G", "--", address.Host)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	settings, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, fault.Env("ssh_missing", "ssh is not on PATH").WithHint("install OpenSSH's client")
	case err != nil:
		return nil, fault.Reject("ssh_config", "ssh cannot read its configuration (%w)%s", err, said(stderr.String())).At(address.Host)
	}
	c.override(string(settings))
	return c, nil
}

// override answers the output of ssh -G. No option turns SendEnv off, so what it names is kept from ssh instead.
func (c *Client) override(settings string) {
	var sent []string
	for line := range strings.Lines(settings) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if key == "sendenv" {
			sent = append(sent, value)
		} else if value, known := forcedIfKnown[key]; known {
			c.options = append(c.options, "-o", key+"="+value)
		}
	}
	c.environ = without(c.environ, sent)
}

// without drops the variables that match a pattern, but keeps the path of the agent, which the login needs.
func without(environ, patterns []string) []string {
	return slices.DeleteFunc(append([]string{}, environ...), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name != "SSH_AUTH_SOCK" && slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched || pattern == name
		})
	})
}

// command has no terminal to ask on and gets no Ctrl-C, which leaves time to tidy the far side.
func (c *Client) command(ctx context.Context, args ...string) proc.Cmd {
	cmd := proc.Command(ctx, time.Second, "ssh", slices.Concat(c.options, args)...)
	cmd.Args[0] = cmd.Path // by which it starts the ssh of a jump host, even without a PATH
	cmd.Env = c.environ
	return cmd
}

// said returns what ssh or the far shell printed, as the end of a message.
func said(stderr string) string {
	stderr = strings.TrimSpace(strings.ReplaceAll(stderr, "\r", ""))
	if stderr == "" {
		return ""
	}
	return ":\n" + redact.Last(redact.Patterns(stderr), 20, 4<<10)
}
