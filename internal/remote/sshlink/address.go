// Package sshlink connects to a machine with the system's ssh, starts an agent there, and calls it over that one connection.
//
// The user's configuration says how to reach the machine. Whatever it says, the host key must be known already, login is
// by key, and there is no prompt, no forwarding, no shared connection and no SendEnv. The remote command is a constant:
// all values, secrets among them, travel on its stdin.
package sshlink

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hfpipe/hfpipe/pkg/fault"
)

// DefaultRoot is the root of an address that names none.
const DefaultRoot = "~/.hfpipe"

// Address is ssh://[USER@]HOST[:PORT][/ROOT].
type Address struct {
	User, Host string
	Port       int    // 0 leaves it to the configuration
	Root       string // absolute, or starting with ~/
}

// ssh pastes the user and the host into ProxyCommand and Match exec, which a shell reads, so both are plain words.
var authority = regexp.MustCompile(`^(?:(\w[\w.@+-]*)@)?(?:(\w[\w.+-]*)|\[([0-9A-Fa-f.]*:[0-9A-Fa-f:.]*(?:%\w+)?)\])(?::([1-9][0-9]{0,4}))?$`)

// ParseAddress reads a target. The root is taken as it is written, without percent-decoding.
func ParseAddress(target string) (Address, error) {
	rest, isSSH := strings.CutPrefix(target, "ssh://")
	login, root, _ := strings.Cut(rest, "/")
	parts := authority.FindStringSubmatch(login)
	if !isSSH || parts == nil || strings.ContainsFunc(root, unicode.IsControl) {
		// The value is not echoed: it may hold a password.
		return Address{}, fault.Usage("an SSH address is ssh://[USER@]HOST[:PORT][/PATH]").
			WithHint("USER and HOST are letters, digits and ._+- and start with no dash; give any other host an alias in ssh's configuration")
	}
	a := Address{User: parts[1], Host: parts[2] + parts[3], Root: "/" + root}
	if a.Port, _ = strconv.Atoi(parts[4]); a.Port > 65535 {
		return Address{}, fault.Usage("the port of an SSH address is at most 65535")
	}
	switch {
	case strings.Trim(root, "/") == "":
		a.Root = DefaultRoot
	case root == "~" || strings.HasPrefix(root, "~/"):
		a.Root = "~/" + strings.TrimPrefix(root[1:], "/")
	}
	return a, nil
}

// At returns a path of the host in the form of an address.
func (a Address) At(path string) string {
	a.Root = path
	return a.String()
}

// String returns the target with its root spelt out.
func (a Address) String() string {
	login := a.Host
	if strings.Contains(login, ":") {
		login = "[" + login + "]"
	}
	if a.User != "" {
		login = a.User + "@" + login
	}
	if a.Port != 0 {
		login += ":" + strconv.Itoa(a.Port)
	}
	return "ssh://" + login + "/" + strings.TrimPrefix(a.Root, "/")
}
