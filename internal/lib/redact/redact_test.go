package redact_test

import (
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"at https://me:pw@host:6443/x, and git://token@host": "at https://***@host:6443/x, and git://***@host",
		"s3://KEY:se/cr+et@bucket/a":                         "s3://***@bucket/a",
		"redis://:p@ss@host/0":                               "redis://***@host/0",
		`{"a":"https://host","b":"me@example.com"}`:          "",
		"https://host:8080/users/@me":                        "",
		"https://host/repo@v1":                               "",
		"docker-pullable://nginx@sha256:ab":                  "",
		"url.matches('https://.*@.*')":                       "",
	} {
		if want == "" {
			want = text
		}
		if got := redact.URLs(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestPasswords(t *testing.T) {
	for text, want := range map[string]string{
		"-o username=ml,password=pw,vers=3 //files": "-o username=ml,password=***,vers=3 //files",
		`-o name=admin,secret=AQB== PASS="a b" x`:   "-o name=admin,secret=*** PASS=*** x",
		"--fs.s3a.secret.key=a --password b":        "--fs.s3a.secret.key=*** --password ***",
		`secret "s3" not found, bypass=true`:        `secret "s3" not found, bypass=true`,
	} {
		if got := redact.Passwords(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
