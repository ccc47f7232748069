package secretscan_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/hfpipe/hfpipe/internal/text/secretscan"
)

// pem is put together here so that this file holds no key.
func pem(kind, between string) string {
	return "-----BEGIN " + kind + "PRIVATE KEY-----" + between + strings.Repeat("Ab+/", 16) + "\n"
}

func asJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func TestPrivateKeys(t *testing.T) {
	label := "-----BEGIN " + "PRIVATE KEY-----"
	encrypted := pem("RSA ", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0123ABCD\n\n")
	keys := []string{
		pem("", "\n"), pem("ENCRYPTED ", "\n"), pem("OPENSSH ", "\r\n"), pem("EC ", "\n      "), pem("DSA ", " "), pem("", ""),
		encrypted, asJSON(encrypted), asJSON(asJSON(pem("", "\r\n"))), pem("", "\\n\" +\n\t\""),
		strings.ReplaceAll(asJSON(pem("", "\n")), "/", `\/`), strings.ReplaceAll(asJSON(pem("", "\n")), "+", `\u002B`),
		label + "\n" + strings.Repeat("A", 40), label + strings.Repeat("\n  "+strings.Repeat("A", 20), 2),
		pem("", "\\n\"\n    + \""), pem("", "\\n\"+\n\""), pem("", "\\n'\n    b'"), pem("", "\\n\" .\n\""),
		label + "\nnot a key\n" + pem("", "\n"),
	}
	others := []string{
		label, "grep -- '" + label + "' file", label + "\n...\n", label + "\n" + strings.Repeat("A", 39) + "\n-----END",
		label + "\npaste the body of your key here and then go on with the next step of the guide",
		pem("PGP ", "\n"), strings.Replace(pem("", "\n"), "BEGIN", "END", 1),
	}
	scanner := secretscan.New(nil)
	for i, text := range slices.Concat(keys, others) {
		for shift := range 16 {
			if found := scanner.Scan([]byte(strings.Repeat("x", shift) + text)); (len(found) == 1) != (i < len(keys)) {
				t.Errorf("%q at %d: %v", text, shift, found)
			}
		}
	}
}

func TestScanReaderFindsLinesAcrossItsWindows(t *testing.T) {
	scanner := secretscan.New([]secretscan.Secret{{Name: "V", Value: "correct horse"}})
	window := 2*scanner.Reach() + 64<<10
	for at := window - 130; at < window+5; at++ {
		found, err := scanner.ScanReader(strings.NewReader(strings.Repeat("\n", at) + "correct horse\n" + pem("", "\n")))
		if err != nil || len(found) != 2 || found[0] != (secretscan.Finding{Name: "V", Offset: int64(at), Line: at + 1}) || found[1].Line != at+2 {
			t.Fatalf("at %d: %v, %v", at, found, err)
		}
	}
}

func TestFromEnviron(t *testing.T) {
	got := secretscan.FromEnviron([]string{
		"HF_TOKEN=a\n", "db_password=b", "X_API_KEY=c", "TOKENIZER_SECRET=d", "NAMED_FILE=e=f",
		"TOKENIZERS_PARALLELISM=no", "HF_TOKEN_PATH=no", "SECRET_FILE=no", "CREDENTIALS_DIR=no", "HOME=no",
	}, []string{"NAMED_FILE"})
	want := []secretscan.Secret{
		{Name: "HF_TOKEN", Value: "a"}, {Name: "db_password", Value: "b"}, {Name: "X_API_KEY", Value: "c"},
		{Name: "TOKENIZER_SECRET", Value: "d"}, {Name: "NAMED_FILE", Value: "e=f"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// FuzzScan: the sampling finds a value exactly when a plain search does.
func FuzzScan(f *testing.F) {
	for shift := range 14 {
		f.Add([]byte(strings.Repeat("a", shift)+"aaaabaaaa-a-long-value"), "aaaabaaa", "a-long-value")
	}
	f.Add([]byte("7 chars and ééééééé"), "7 chars", "ééééééé")
	f.Fuzz(func(t *testing.T, data []byte, first, second string) {
		secrets := []secretscan.Secret{{Name: "1", Value: first}, {Name: "2", Value: second}}
		found := secretscan.New(secrets).Scan(data)
		for _, secret := range secrets {
			want := len([]rune(secret.Value)) >= secretscan.MinLength && bytes.Contains(data, []byte(secret.Value))
			if slices.ContainsFunc(found, func(f secretscan.Finding) bool { return f.Name == secret.Name }) != want {
				t.Fatalf("%q in %q: %v", secret.Value, data, found)
			}
		}
	})
}
