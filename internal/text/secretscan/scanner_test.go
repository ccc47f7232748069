package secretscan_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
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

func TestDecoratedKeys(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	line := func() string {
		raw := make([]byte, 48)
		_, _ = random.Read(raw)
		return base64.StdEncoding.EncodeToString(raw)
	}
	label := "-----BEGIN " + "RSA PRIVATE KEY-----"
	scanner := secretscan.New(nil)
	for _, shape := range []string{
		"# %s\n", "-%s\n", "+%s\n", "> %s\r\n", "    12\t%s\n", "12: %s\n", "// %s\n", " * %s\n", `echo "%s" >> /root/.ssh/id_rsa` + "\n",
		"%s&#10;", "%s<br>", "<li>%s</li>\n", "%s%%0A", strings.Repeat("0a", 20) + " (A. Name 2024-01-01 12) %s\n",
	} {
		for range 20 {
			for _, lines := range [][]string{
				{label, line(), line(), line()},
				{label, "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0123ABCD0123ABCD0123ABCD0123ABCD", "", line(), line(), line()},
			} {
				var text string
				for _, l := range lines {
					text += fmt.Sprintf(shape, l)
				}
				if len(scanner.Scan([]byte(text))) != 1 {
					t.Fatalf("missed %q", text)
				}
			}
		}
	}
	for _, after := range []string{
		"\n# /usr/local/lib/Python3/site/packages/some/module/keys", "\n# sha256 " + strings.Repeat("0A", 32), "\n# ...\n# -----END " + line(),
		"\n# none\n-----BEGIN CERTIFICATE-----" + line(), "\none.\ntwo.\nssh-rsa " + line(), strings.Repeat(" word:", 40) + line(),
	} {
		if found := scanner.Scan([]byte(label + after)); len(found) > 0 {
			t.Errorf("%q is no key", after)
		}
	}
}

// gitHubToken is made up, with a checksum that holds.
func gitHubToken(prefix, body string) string {
	sum := big.NewInt(int64(crc32.ChecksumIEEE([]byte(body)))).Text(62) // whose small letters come first
	swapped := strings.Map(func(r rune) rune { return r ^ 0x20*min(1, r/'A') }, sum)
	return fmt.Sprintf("%s_%s%06s", prefix, body, swapped)
}

func gitLabToken(start string) string {
	return fmt.Sprintf("%s%07s", start, strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(start))), 36))
}

func TestGitTokens(t *testing.T) {
	const body = "zQWBuTSOoRi4A9spHcVY5ncnsDkxkJ"
	if got := gitHubToken("x", body); got != "x_"+body+"0mLq17" { // the example of base62-token.js
		t.Fatal(got)
	}
	long := strings.Repeat(body, 3)
	scanner := secretscan.New(nil)
	for want, texts := range map[string][]string{
		secretscan.GitHubToken: {
			gitHubToken("ghp", body), gitHubToken("gho", body), gitHubToken("ghs", body), gitHubToken("ghu", body), gitHubToken("ghr", long[:70]),
			"github_pat_" + long[:22] + "_" + long[:59],
		},
		secretscan.GitLabToken: {
			"glpat-" + body[:20], "gldt-" + body[:18] + "-_", gitLabToken("glpat-" + body + ".0u"), gitLabToken("glrt-" + body + ".01.0u"),
			gitLabToken("glagent-" + body + ".01.0u"),
		},
		"none": {
			"ghp_" + body + "0mLq18", gitHubToken("ghx", body), gitHubToken("ghp", body[:29]), gitHubToken("ghp", body) + "0", "ghp_" + strings.Repeat("x", 36),
			"github_pat_" + strings.Repeat("X", 22) + "_" + strings.Repeat("x", 59), "github_pat_" + long[:40],
			"glpat-" + strings.Repeat("x", 20), "glpat-aBcDeFgHiJ0123456789", "glpat-your_token_goes_here", "glpat-" + body[:21], "glpat-" + body + ".01.0u0000000",
		},
	} {
		for _, text := range texts {
			for shift := range 30 {
				for filler, after := range map[string]string{" ": "", "\n": "@github.com\n", "g": "", "gA9": " ", "g_": ""} {
					got, before := "none", strings.Repeat(filler, shift)
					if found := scanner.Scan([]byte(before + text + after)); len(found) == 1 && found[0].Offset == int64(len(before)) {
						got = found[0].Name
					}
					if got != want {
						t.Fatalf("%q after %q: %s, want %s", text, before, got, want)
					}
				}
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
	f.Add([]byte("-----BEGIN "+"PRIVATE KEY-----\n# DEK-Info: glpat-0123456789gh_github_pat_"), "", "")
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
