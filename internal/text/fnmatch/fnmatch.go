// Package fnmatch matches task names as Harbor does, by the rules of Python's fnmatchcase.
//
// * is any text, slashes included, ? any one character, and [a-z] or [!a] a set. A backslash is ordinary,
// and so is a [ that is never closed.
package fnmatch

import (
	"slices"
	"strings"
)

// Pattern is a compiled glob.
type Pattern struct{ steps []step }

// step matches any text, or one character that lies in spans (or, if negated, in none).
type step struct {
	star, negated bool
	spans         []span
}

type span struct{ low, high rune }

// Match reports whether the whole of name fits pattern.
func Match(pattern, name string) bool { return Compile(pattern).Match(name) }

var escaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// Escape returns the pattern that matches only name.
func Escape(name string) string { return escaper.Replace(name) }

// IsLiteral reports whether pattern has no character that could be special.
func IsLiteral(pattern string) bool { return !strings.ContainsAny(pattern, "*?[") }

// Compile parses pattern. Every string is one.
func Compile(pattern string) Pattern {
	var steps []step
	closable := true
	for rest := []rune(pattern); len(rest) > 0; {
		next, width := step{spans: []span{{rest[0], rest[0]}}}, 1
		switch {
		case rest[0] == '*':
			next = step{star: true}
		case rest[0] == '?':
			next = step{negated: true}
		case rest[0] == '[' && closable:
			if set, n := parseSet(rest); n > 0 {
				next, width = set, n
			} else {
				closable = slices.Contains(rest, ']')
			}
		}
		if !next.star || len(steps) == 0 || !steps[len(steps)-1].star {
			steps = append(steps, next)
		}
		rest = rest[width:]
	}
	return Pattern{steps}
}

// parseSet reads the set that text starts with, and returns its width: 0 if it is not closed.
func parseSet(text []rune) (set step, width int) {
	start := 1
	if set.negated = len(text) > 1 && text[1] == '!'; set.negated {
		start++
	}
	// The first member may be a ].
	length := slices.Index(text[min(start+1, len(text)):], ']') + 1
	if length == 0 {
		return set, 0
	}
	for members := text[start : start+length]; len(members) > 0; {
		if len(members) >= 3 && members[1] == '-' {
			set.spans, members = append(set.spans, span{members[0], members[2]}), members[3:]
		} else {
			set.spans, members = append(set.spans, span{members[0], members[0]}), members[1:]
		}
	}
	return set, start + length + 1
}

func (s step) admits(r rune) bool {
	for _, span := range s.spans {
		if span.low <= r && r <= span.high {
			return !s.negated
		}
	}
	return s.negated
}

// Match reports whether the whole of name fits p. Only the last star is ever retried, so it takes no exponential time.
func (p Pattern) Match(name string) bool {
	text := []rune(name)
	at, next := 0, 0
	star, resume := -1, 0
	for at < len(text) {
		switch {
		case next < len(p.steps) && p.steps[next].star:
			star, resume = next, at
			next++
		case next < len(p.steps) && p.steps[next].admits(text[at]):
			at, next = at+1, next+1
		case star >= 0:
			resume++
			at, next = resume, star+1
		default:
			return false
		}
	}
	return next == len(p.steps) || next == len(p.steps)-1 && p.steps[next].star
}
