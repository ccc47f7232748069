// Package catalog lists Harbor's releases, agents and environments, for code that plans a run without a Harbor.
// A test in test/harbor holds the lists to the installed releases.
package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Release is a version of Harbor, such as 0.26.0. The empty one stands for [Default].
type Release string

// Default is the release whose rules apply when a run pins none.
const Default Release = "0.26.0"

// The supported range, as N of 0.N.
const (
	oldest = 22
	newest = 26
)

// Supported returns the first release of each supported series, oldest first.
func Supported() (releases []Release) {
	for series := oldest; series <= newest; series++ {
		releases = append(releases, Release(fmt.Sprintf("0.%d.0", series)))
	}
	return releases
}

var releaseSyntax = regexp.MustCompile(`^[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})?((a|b|rc|\.post|\.dev)[0-9]{1,14}){0,3}(\+[0-9a-z.]{1,40})?$`)

// ParseRelease accepts a version as Harbor's package spells it. As for pip, 0.26 is 0.26.0.
func ParseRelease(text string) (Release, error) {
	parts := releaseSyntax.FindStringSubmatch(text)
	switch {
	case parts == nil:
		return "", fmt.Errorf("%.60q is not a release of Harbor, such as %s", text, Default)
	case parts[1] == "" && parts[2] == "" && parts[4] == "":
		text += ".0"
	}
	return Release(text), nil
}

// series returns N of 0.N. From 1.0 on it is larger than any of those.
func (r Release) series() int {
	major, rest, _ := strings.Cut(string(cmp.Or(r, Default)), ".")
	minor := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	high, _ := strconv.Atoi(major)
	low, _ := strconv.Atoi(minor)
	return high*10_000 + low
}

// Since reports whether r is 0.series or later.
func (r Release) Since(series int) bool { return r.series() >= series }

// Nearest returns the one of [Supported] whose rules apply to r.
func (r Release) Nearest() Release {
	return Release("0." + strconv.Itoa(min(max(r.series(), oldest), newest)) + ".0")
}

// Series returns the release without its patch level, such as 0.26.
func (r Release) Series() string { return fmt.Sprintf("%d.%d", r.series()/10_000, r.series()%10_000) }

// RangeWarning says that r is not supported, or is empty if it is.
func (r Release) RangeWarning() string {
	if r.Since(oldest) && !r.Since(newest+1) {
		return ""
	}
	return fmt.Sprintf("Harbor %s is outside the supported range, 0.%d to 0.%d; its tasks are read by the rules of %s", r, oldest, newest, r.Nearest().Series())
}
