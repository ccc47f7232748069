package secretscan

import (
	"bytes"
	"regexp"
	"sync"
)

const (
	keyLabelEnd = "PRIVATE KEY-----"
	// keyReach bounds a label, its header lines, their indentation and the start of the key.
	keyReach = 4096
	// labelStartReach is the length of the longest text before keyLabelEnd.
	labelStartReach = len("-----BEGIN ENCRYPTED ")
	// decorationReach bounds what may stand between two lines of a key: comment signs, line numbers, commands, markup.
	decorationReach = 200
)

const (
	// A line may end for real, or as an escape in a string literal, which may itself be inside another.
	lineEnd = `(?:[\r\n]|\\+[rn])`
	// Between lines stand indentation, and the quotes, prefixes and operators of a literal that is written line by line.
	gap    = `(?:[\s"',]|\\+[rnt\r\n]|[+.][\s"']|b["'])`
	header = `(?:Proc-Type|DEK-Info):[ \w,-]*`
	// JSON and HTML encoders may escape the two signs of base64.
	base64 = `(?:[A-Za-z0-9+/]|\\+/|\\+u002[BbFf]|&#(?:4[37]|x2[BbFf]);)`
)

// Most runs meet no label, and so compile none of these.
var (
	labelStart    = lazyRegexp(`-----BEGIN (?:(?:ENCRYPTED|OPENSSH|RSA|EC|DSA) )?$`)
	plainMaterial = lazyRegexp(`^` + gap + `*(?:` + header + gap + `*)*(?:` + base64 + `(?:` + lineEnd + `+[ \t]*)?){40}`)
	base64Line    = lazyRegexp(base64 + `{40,}`)
)

func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// isPrivateKey reports whether the keyLabelEnd at data[at:] ends a PEM label that key material follows.
// The label alone, as in a README or a grep pattern, is no key.
func isPrivateKey(data []byte, at int) bool {
	if !labelStart().Match(data[max(0, at-labelStartReach):at]) {
		return false
	}
	after := data[at+len(keyLabelEnd) : min(len(data), at-labelStartReach+keyReach)]
	return plainMaterial().Match(after) || hasDecoratedMaterial(after)
}

// hasDecoratedMaterial looks for a line of key material behind any text, on one of the two lines after the label or its last header.
func hasDecoratedMaterial(after []byte) bool {
	after, _, _ = bytes.Cut(after, []byte("-----"+"END"))
	after, _, _ = bytes.Cut(after, []byte("-----"+"BEGIN"))
	if i := bytes.Index(after, []byte("DEK-Info:")); i != -1 && i <= 2*decorationReach {
		after = after[i:]
	}
	after = after[:min(len(after), 2*decorationReach)]
	for _, line := range base64Line().FindAllIndex(after, -1) {
		if line[0] <= decorationReach && bytes.Count(after[:line[0]], []byte("\n")) <= 2 && looksEncoded(after[line[0]:line[1]]) {
			return true
		}
	}
	return false
}

// looksEncoded tells base64 from a path, an identifier or a hash, which have few capitals past F.
func looksEncoded(text []byte) bool {
	capitals, pastHex := 0, false
	for _, c := range text {
		if c >= 'A' && c <= 'Z' {
			capitals, pastHex = capitals+1, pastHex || c > 'F'
		}
	}
	return pastHex && 5*capitals >= len(text)
}
