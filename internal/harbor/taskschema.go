package harbor

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

// schema is what a release accepts in a task.toml. It changed in 0.23 and in 0.25.
type schema struct{ task rule }

var schema22, schema23, schema25 = newSchema("0.22.0"), newSchema("0.23.0"), newSchema("0.25.0")

func schemaOf(r catalog.Release) *schema {
	switch {
	case r.Since(25):
		return schema25
	case r.Since(23):
		return schema23
	}
	return schema22
}

func newSchema(r catalog.Release) *schema {
	user := check("a name or a number", func(value any) bool { return aString(value) == nil || isWhole(value) })
	healthcheck := object(fields{
		"command": aString, "interval_sec": aNumber, "timeout_sec": aNumber, "start_period_sec": aNumber, "start_interval_sec": aNumber, "retries": aWhole,
	}, required("command"))
	environment := environmentRule(r, healthcheck)
	agent := networked("", fields{"timeout_sec": aNumber, "user": user})
	verifier := networked("", fields{
		"timeout_sec": aNumber, "env": stringTable, "user": user, "environment_mode": oneOf("shared", "separate"), "environment": environment,
		"collect": listOf(object(fields{"command": aString, "service": serviceName, "timeout_sec": aNumber, "user": user}, required("command"))),
	}, func(t table) *mismatch {
		if t.text("environment_mode") == "shared" && t["environment"] != nil {
			return wantAt("environment_mode", "separate, since the verifier has an environment")
		}
		return nil
	})
	stepName, uniqueSteps := aString, func(table) *mismatch { return nil }
	if r.Since(23) {
		stepName, uniqueSteps = textThat("a portable directory name", isPortableName), checkUniqueSteps
	}
	return &schema{object(fields{
		"schema_version": aString,
		"task": object(fields{
			"name": packageName, "version": someString, "description": aString, "keywords": stringList,
			"authors": listOf(object(fields{"name": aString, "email": aString}, required("name"))),
		}, required("name")),
		"metadata": anyTable, "verifier": verifier, "agent": agent, "environment": environment,
		"solution": object(fields{"env": stringTable}), "source": aString, "artifacts": artifacts,
		"multi_step_reward_strategy": oneOf("mean", "final"),
		"steps": listOf(object(fields{
			"name": stepName, "agent": agent, "verifier": verifier, "healthcheck": healthcheck, "artifacts": artifacts,
			"min_reward": either(aNumber, tableOf(aNumber)),
		}, required("name"))),
	}, uniqueSteps, func(t table) *mismatch { // version is the older name of schema_version
		if t["schema_version"] == nil && t["version"] != nil && aString(t["version"]) != nil {
			return wantAt("version", `a string, such as "1.0"`)
		}
		return nil
	})}
}

func environmentRule(r catalog.Release, healthcheck rule) rule {
	cpus := aWhole
	server := fields{"name": aString, "transport": oneOf("stdio", "sse", "streamable-http", "http"), "url": aString, "command": aString, "args": stringList}
	serverChecks := []func(table) *mismatch{required("name"), checkTransport}
	if r.Since(25) {
		cpus = check("a finite number", func(value any) bool {
			number, ok := toNumber(value)
			return ok && !math.IsInf(number, 0) && !math.IsNaN(number)
		})
		server["headers"], serverChecks = stringTable, append(serverChecks, checkHeaders)
	}
	return networked("public", fields{
		"build_timeout_sec": aNumber, "docker_image": aString, "cpus": cpus, "memory_mb": aWhole, "storage_mb": aWhole,
		"os":   textThat("linux or windows", func(os string) bool { return slices.Contains([]string{"linux", "windows"}, strings.ToLower(os)) }),
		"gpus": aWhole, "gpu_types": stringList, "tpu": object(fields{"type": someString, "topology": topology}, required("type", "topology")),
		"mcp_servers": listOf(object(server, serverChecks...)),
		"env":         stringTable, "skills_dir": aString, "healthcheck": healthcheck, "workdir": aString, "allow_internet": aBoolean,
	}, legacySize("memory"), legacySize("storage"))
}

// networked is an object with a network policy.
func networked(defaultMode string, known fields, checks ...func(table) *mismatch) rule {
	known["network_mode"] = oneOf("public", "no-network", "allowlist")
	known["allowed_hosts"] = listOf(textThat("a host name, *.name, address or CIDR range, with no scheme, port or path", isAllowedHost))
	return object(known, append(checks, func(t table) *mismatch {
		mode := cmp.Or(t.text("network_mode"), defaultMode)
		if mode == "" && t["allowed_hosts"] != nil || mode != "allowlist" && len(t.list("allowed_hosts")) > 0 {
			return wantAt("network_mode", "allowlist, since allowed_hosts is given")
		}
		return nil
	})...)
}

var hostLabels = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$`)

func isAllowedHost(host string) bool {
	host = strings.TrimRight(strings.ToLower(strings.TrimSpace(host)), ".")
	if strings.Contains(host, "/") {
		prefix, err := netip.ParsePrefix(host)
		return err == nil && prefix == prefix.Masked() || isMaskedRange(host)
	}
	host, wildcard := strings.CutPrefix(host, "*.")
	if address, err := netip.ParseAddr(host); err == nil {
		return !wildcard && address.Zone() == ""
	}
	return hostLabels.MatchString(host)
}

// isMaskedRange accepts the spelling 10.0.0.0/255.0.0.0.
func isMaskedRange(text string) bool {
	first, second, _ := strings.Cut(text, "/")
	address, _ := netip.ParseAddr(first)
	mask, _ := netip.ParseAddr(second)
	for bits := 0; bits <= 32 && address.Is4(); bits++ {
		if netip.PrefixFrom(netip.AddrFrom4([4]byte{255, 255, 255, 255}), bits).Masked().Addr() == mask {
			return netip.PrefixFrom(address, bits).Masked().Addr() == address
		}
	}
	return false
}

// legacySize checks memory = "2G" against memory_mb. Harbor drops such a key if it is not a string.
func legacySize(key string) func(table) *mismatch {
	return func(t table) *mismatch {
		size, isText := t[key].(string)
		if !isText {
			return nil
		}
		size = strings.ToUpper(strings.TrimSpace(size))
		cut := max(len(size)-1, 0)
		number, ok := toNumber(size[:cut])
		factor := map[string]float64{"G": 1024, "M": 1, "K": 1.0 / 1024}[size[cut:]]
		if !ok || factor == 0 || math.IsInf(number, 0) || math.IsNaN(number) {
			return wantAt(key, `a number that ends in G, M or K, such as "2G"`)
		}
		if given := t[key+"_mb"]; given != nil {
			if megabytes, _ := toNumber(given); aString(given) == nil || megabytes != math.Trunc(number*factor) {
				return wantAt(key, "equal to "+key+"_mb, or left out")
			}
		}
		return nil
	}
}

var (
	packageSyntax = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*/[a-zA-Z0-9][a-zA-Z0-9._-]*\n?$`)
	packageName   = textThat("org/name, of letters, digits and ._-", func(name string) bool {
		return packageSyntax.MatchString(name) && !strings.Contains(name, "..")
	})
	serviceName = textThat("the name of a Compose service", regexp.MustCompile(`^\s*[a-zA-Z0-9][a-zA-Z0-9_.-]*\s*$`).MatchString)
	topology    = textThat("dimensions such as 2x4", regexp.MustCompile(`^\s*[1-9]\d*(x[1-9]\d*)+\s*$`).MatchString)
)

var (
	artifactSource = textThat("a path without ..", func(name string) bool { return !strings.Contains("/"+name+"/", "/../") })
	absolutePath   = regexp.MustCompile(`^(/|[A-Za-z]:[/\\])`)

	artifacts = listOf(either(artifactSource, object(fields{
		"source": artifactSource, "exclude": stringList, "service": serviceName,
		"destination": textThat("a relative path without .. or a backslash, other than manifest.json", func(name string) bool {
			return name == "" || artifactSource(name) == nil && !strings.Contains(name, `\`) && !path.IsAbs(name) &&
				path.Clean(name) != "." && strings.TrimRight(name, "/") != "manifest.json"
		}),
	}, required("source"), func(t table) *mismatch {
		if service := strings.TrimSpace(t.text("service")); service != "" && service != "main" && !absolutePath.MatchString(t.text("source")) {
			return wantAt("source", "absolute, since it lies in another service")
		}
		return nil
	})))
)

func checkTransport(server table) *mismatch {
	key := "url"
	if server.text("transport") == "stdio" {
		key = "command"
	}
	if server.text(key) == "" {
		return wantAt(key, "given for this transport")
	}
	return nil
}

const bareVariable = `\$\{[A-Za-z_][A-Za-z0-9_]*(:-)?\}`

var (
	headerName        = regexp.MustCompile("^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")
	credentialByName  = regexp.MustCompile(`^\s*(([A-Za-z]+\s+)?` + bareVariable + `([\s:-]*` + bareVariable + `)*\s*)?$`)
	credentialHeaders = []string{"cookie", "set-cookie"}
)

func checkHeaders(server table) *mismatch {
	headers := server.table("headers")
	if len(headers) > 0 && server.text("transport") == "stdio" {
		return wantAt("headers", "left out for the transport stdio")
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := headers.text(name)
		secret := catalog.SecretName(catalog.Default, name) || slices.Contains(credentialHeaders, strings.ToLower(name))
		bad := !headerName.MatchString(name) || strings.ContainsAny(value, "\r\n") || secret && !credentialByName.MatchString(value) ||
			strings.Contains(embeddedVariable.ReplaceAllString(value, " "), "${")
		for _, use := range embeddedVariable.FindAllStringSubmatch(value, -1) {
			fallback := strings.TrimPrefix(use[2], ":-")
			bad = bad || strings.Contains(fallback, "${") || fallback != "" && catalog.SecretName(catalog.Default, use[1])
		}
		if bad {
			return wantAt("headers."+name, "an HTTP header of one line, with any credential as ${NAME} and no default")
		}
	}
	return nil
}

var unportableName = regexp.MustCompile(`[<>:"/\\|?*\x00-\x1f\x7f]|[. ]$|^(?i:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\.|$)`)

func isPortableName(name string) bool {
	return strings.TrimSpace(name) != "" && len(name) <= 255 && !unportableName.MatchString(name)
}

func checkUniqueSteps(task table) *mismatch {
	seen := map[string]bool{}
	for _, item := range task.list("steps") {
		key := cases.Fold().String(norm.NFC.String(asTable(item).text("name")))
		if seen[key] {
			return wantAt("steps.name", "unique, whatever its case")
		}
		seen[key] = true
	}
	return nil
}
