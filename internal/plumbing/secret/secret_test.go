package secret_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/plumbing/secret"
)

var secrets = secret.Of([]string{
	"hunter2-horse\n", `p&s "w"/rd`, "prod", "1", "eu", "5432", "true", "", "20270131", "horse-battery",
	"postgres://app:s3cr%40t@db/app", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----",
})

func TestSecretsAreBlankedAndPlainValuesAreNot(t *testing.T) {
	for given, want := range map[string]string{
		"login hunter2-horse, xhunter2-horsex":      "login [redacted], x[redacted]x",
		"hunter2-horse-battery!":                    "[redacted]!",
		"exit status 1 at eu:5432, retry=true":      "exit status 1 at eu:5432, retry=true",
		"no product in prod.":                       "no product in [redacted].",
		"pin 20270131":                              "pin [redacted]",
		`{"p": "p&s \"w\"/rd"} p%26s+%22w%22%2Frd`:  `{"p": "[redacted]"} [redacted]`,
		"password s3cr@t is wrong":                  "password [redacted] is wrong",
		"bad line MIIEvQIBADANBgkqhkiG9w0B\r\n":     "bad line [redacted]\r\n",
		"HTTP 400: hunter2-h... and ...r2-horse ok": "HTTP 400: [redacted]... and ...[redacted] ok",
		"hunter2-hose... ...xer2-horse hunter2-h":   "hunter2-hose... ...xer2-horse hunter2-h",
		"hunter... ...-horse":                       "[redacted]... ...[redacted]",
		"wait... for it":                            "wait... for it",
	} {
		if got := secrets.Text(given); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}

// If each cut were tried against each length of the key, this would not end.
func TestATextOfNothingButDotsIsBlanked(t *testing.T) {
	key, dots := "-----BEGIN "+strings.Repeat("0123456789", 100_000), strings.Repeat(".", 1<<20)
	if got := secret.Of([]string{key}).Text(key[:20] + dots); got != "[redacted]"+dots {
		t.Errorf("got %.40s", got)
	}
}

func TestOnlyTheStringsOfADocumentAreBlanked(t *testing.T) {
	got := string(secrets.JSON([]byte(`{"n": 20270131,  "say": ["\u0068unter2-horse \"", "\u00e9"]}`)))
	if want := `{"n": 20270131,  "say": ["[redacted] \"", "\u00e9"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABlankedErrorKeepsItsCauseAndALogItsOtherAttributes(t *testing.T) {
	cause := fmt.Errorf("hunter2-horse: %w", io.EOF)
	if err := secrets.Error(cause); err.Error() != "[redacted]: EOF" || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	var log strings.Builder
	secrets.Logger(slog.New(slog.NewTextHandler(&log, nil))).With("job_id", 7).Warn("erred", "error", cause, "tenant", "prod")
	if want := `job_id=7 error="[redacted]: EOF" tenant=prod`; !strings.Contains(log.String(), want) {
		t.Errorf("got %s, want %s", &log, want)
	}
}
