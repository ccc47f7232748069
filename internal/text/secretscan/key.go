package secretscan

import "regexp"

const (
	keyLabelEnd = "PRIVATE KEY-----"
	// keyReach bounds a label, its header lines, their indentation and the start of the key.
	keyReach = 4096
	// labelStartReach is the length of the longest text before keyLabelEnd.
	labelStartReach = len("-----BEGIN ENCRYPTED ")
)

const (
	// A line may end for real, or as an escape in a string literal, which may itself be inside another.
	lineEnd = `(?:[\r\n]|\\+[rn])`
	// Between lines stand indentation, and the quotes, prefixes and operators of a literal that is written line by line.
	gap    = `(?:[\s"',]|\\+[rnt\r\n]|[+.][\s"']|b["'])`
	header = `(?:Proc-Type|DEK-Info):[ \w,-]*`
	// JSON encoders may escape the two signs of base64.
	base64 = `(?:[A-Za-z0-9+/]|\\+/|\\+u002[BbFf])`
)

var (
	labelStart  = regexp.MustCompile(`-----BEGIN (?:(?:ENCRYPTED|OPENSSH|RSA|EC|DSA) )?$`)
	keyMaterial = regexp.MustCompile(`^` + gap + `*(?:` + header + gap + `*)*(?:` + base64 + `(?:` + lineEnd + `+[ \t]*)?){40}`)
)

// isPrivateKey reports whether the keyLabelEnd at data[at:] ends a PEM label that key material follows.
// The label alone, as in a README or a grep pattern, is no key.
func isPrivateKey(data []byte, at int) bool {
	return labelStart.Match(data[max(0, at-labelStartReach):at]) &&
		keyMaterial.Match(data[at+len(keyLabelEnd):min(len(data), at-labelStartReach+keyReach)])
}
