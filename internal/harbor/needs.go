package harbor

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/hfpipe/hfpipe/internal/run/catalog"
)

// container is a sandbox that a task defines: the agent's, or a separate verifier's.
type container struct {
	settings table  // an [environment] table
	dir      string // its build context
	image    string
	os       string
	separate bool
	// bringsTests says that the test script is part of the image, so the task need not have one.
	bringsTests bool
}

func (c container) windows() bool { return strings.EqualFold(c.os, "windows") }

func (c container) script() string {
	if c.windows() {
		return "test.bat"
	}
	return "test.sh"
}

func (f *folder) agentContainer() container {
	settings := f.config.root.table("environment")
	return container{settings: settings, dir: "environment", image: settings.text("docker_image"), os: settings.text("os")}
}

// verifierOf returns the container in which a step is verified.
func (f *folder) verifierOf(s step, r catalog.Release) container {
	c := f.agentContainer()
	own, shared := s.settings.table("verifier"), f.config.root.table("verifier")
	if cmp.Or(verifierMode(own), verifierMode(shared)) != "separate" {
		return c
	}
	c.separate = true
	for _, verifier := range []table{shared, own} {
		if settings := verifier.table("environment"); settings != nil {
			c.settings = settings
		}
	}
	stepTests := path.Join(s.dir, "tests")
	built := container{settings: c.settings, dir: "tests", os: c.settings.text("os"), separate: true, bringsTests: true}
	if !r.Since(24) {
		if built.image = c.settings.text("docker_image"); f.has(stepTests) {
			built.dir = stepTests
		}
		return built
	}
	for i, verifier := range []table{own, shared} {
		built.dir, built.image = []string{stepTests, "tests"}[i], verifier.table("environment").text("docker_image")
		if built.image != "" || f.hasFile(built.dir+"/"+dockerfileName) || f.hasFile(built.dir+"/"+composeName) {
			return built
		}
	}
	c.os = cmp.Or(built.os, c.os)
	return c
}

func verifierMode(verifier table) string {
	if mode := verifier.text("environment_mode"); mode != "" || verifier.table("environment") == nil {
		return mode
	}
	return "separate"
}

type needList []catalog.Need

func (l *needList) add(need catalog.Need, holds bool) {
	if holds && !slices.Contains(*l, need) {
		*l = append(*l, need)
	}
}

func (f *folder) needs(r catalog.Release) []catalog.Need {
	var needs needList
	agent := f.agentContainer()
	f.addContainer(&needs, agent)
	for _, s := range f.config.steps {
		verifier := f.verifierOf(s, r)
		if verifier.separate {
			f.addContainer(&needs, verifier)
		}
		for role, c := range map[string]container{"agent": agent, "verifier": verifier} {
			mode := cmp.Or(s.settings.table(role).text("network_mode"), f.config.root.table(role).text("network_mode"))
			needs.addNetwork(mode)
			needs.add(catalog.NeedNetworkSwitch, mode != "" && mode != networkMode(c.settings))
		}
	}
	slices.Sort(needs)
	return needs
}

func (f *folder) addContainer(needs *needList, c container) {
	compose := f.has(c.dir + "/" + composeName)
	gpus, _ := toNumber(c.settings["gpus"])
	cpus, _ := toNumber(c.settings["cpus"])
	needs.add(catalog.NeedDefinition, c.image == "" && !compose && !f.has(c.dir+"/"+dockerfileName))
	needs.add(catalog.NeedDockerfile, c.image == "")
	needs.add(catalog.NeedBuildSteps, f.builds[c.dir])
	needs.add(catalog.NeedCompose, compose)
	needs.add(catalog.NeedGPU, gpus > 0)
	needs.add(catalog.NeedTPU, c.settings["tpu"] != nil)
	needs.add(catalog.NeedWindows, c.windows())
	needs.add(catalog.NeedFractionalCPUs, cpus != math.Trunc(cpus))
	needs.addNetwork(networkMode(c.settings))
}

func (l *needList) addNetwork(mode string) {
	l.add(catalog.NeedNoNetwork, mode == "no-network")
	l.add(catalog.NeedAllowlist, mode == "allowlist")
}

// networkMode reads an [environment] table, which may still use the older allow_internet.
func networkMode(environment table) string {
	if allowed, given := toBool(environment["allow_internet"]); given && !allowed && environment["network_mode"] == nil && environment["allowed_hosts"] == nil {
		return "no-network"
	}
	return cmp.Or(environment.text("network_mode"), "public")
}

// hasBuildSteps reports whether a Dockerfile changes its base image's files. The host environment puts a verifier's
// build context at /tests, so a verifier's plain copy to there does not count.
func hasBuildSteps(dockerfile string, verifier bool) bool {
	continued := false
	for line := range strings.Lines(strings.TrimPrefix(dockerfile, byteOrderMark)) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		if !continued {
			switch strings.ToUpper(strings.TrimSuffix(words[0], `\`)) {
			case "RUN":
				return true
			case "COPY", "ADD":
				if !verifier || !copiesToTests(words[1:]) {
					return true
				}
			}
		}
		continued = strings.HasSuffix(words[len(words)-1], `\`)
	}
	return false
}

// copiesToTests reports whether each source of a COPY ends up under its own name in /tests.
func copiesToTests(words []string) bool {
	words = slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "--chmod=") })
	if len(words) < 2 {
		return false
	}
	target := path.Clean(words[len(words)-1])
	return !slices.ContainsFunc(words[:len(words)-1], func(source string) bool {
		isFileOrAll := source == "." || source == "./" || !strings.ContainsAny(source, "/<") && strings.Contains(source, ".")
		return strings.HasPrefix(source, "--") || target != path.Join("/tests", source) && (target != "/tests" || !isFileOrAll)
	})
}
