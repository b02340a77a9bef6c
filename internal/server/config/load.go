package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

const (
	defaultFile = "config.yaml"
	maxFileSize = 8 << 20
)

// AddFlags defines --config and --database-url.
func AddFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "read settings from `FILE` (default: $SLUICE_CONFIG, then ./config.yaml if it exists)")
	flags.String("database-url", "", "PostgreSQL's `URL` (default: $SLUICE_DATABASE_URL, then $DATABASE_URL, then the file's)")
}

// Load reads and validates the whole configuration. Flags has been through
// [AddFlags]. Every error is an [*Error].
func Load(flags *pflag.FlagSet) (*Config, error) {
	c, err := load(flags, false)
	if err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, err
	}
	return c, nil
}

// LoadDatabase is [Load] for a command that needs only the database. It checks
// the rest of the file for form alone, so the workers' secrets need not be set.
func LoadDatabase(flags *pflag.FlagSet) (Database, error) {
	c, err := load(flags, true)
	if err != nil {
		return Database{}, err
	}
	return c.Database, Place{source: c.File}.Wrap(c.Database.validate())
}

func defaults() *Config {
	host, _ := os.Hostname()
	return &Config{
		HTTP: Server{Listen: "127.0.0.1:8080"},
		Node: Node{Name: cmp.Or(host, "node"), Lease: 10 * time.Second, ShutdownGrace: 25 * time.Second},
		Log:  Log{Format: "text"},
	}
}

func load(flags *pflag.FlagSet, databaseOnly bool) (*Config, error) {
	c := defaults()
	layers := viper.New()
	settings := settingsOf(c)
	err := errors.Join(
		layers.BindPFlag("config", flags.Lookup("config")),
		layers.BindEnv("config", "SLUICE_CONFIG"),
		layers.BindPFlag("database.url", flags.Lookup("database-url")))
	for _, s := range settings {
		err = errors.Join(err, layers.BindEnv(s.key, s.variable))
	}
	if err := errors.Join(err, layers.BindEnv("database.url", "DATABASE_URL")); err != nil {
		return nil, Place{}.Wrap(err)
	}

	var root *yaml.Node
	if c.File, root, err = read(layers.GetString("config")); err != nil {
		return nil, Place{source: c.File}.Wrap(err)
	}
	if root != nil {
		d := decoder{overridden: layers.IsSet, databaseOnly: databaseOnly}
		if err := d.decode(root, field{value: reflect.ValueOf(c).Elem()}, Place{source: c.File}); err != nil {
			return nil, err
		}
		c.Secrets = d.secrets
	}
	for _, s := range settings {
		if layers.IsSet(s.key) {
			if err := s.override(layers.GetString(s.key)); err != nil {
				return nil, Place{source: s.variable}.Wrap(err)
			}
		}
	}
	return c, nil
}

// A setting is a key outside the lists, which a variable may override.
type setting struct {
	field
	key, variable string
}

func settingsOf(c *Config) []setting {
	var all []setting
	for _, section := range fieldsOf(reflect.ValueOf(c).Elem()) {
		if section.value.Kind() != reflect.Struct {
			continue
		}
		for _, f := range fieldsOf(section.value) {
			all = append(all, setting{f, section.name + "." + f.name, strings.ToUpper("SLUICE_" + section.name + "_" + f.name)})
		}
	}
	return all
}

func (s setting) override(text string) error {
	tokens, ok := s.value.Addr().Interface().(*[]Token)
	if !ok {
		return s.set(strings.TrimSpace(text), text)
	}
	for secret := range strings.SplitSeq(text, ",") {
		*tokens = append(*tokens, bareToken(secret))
	}
	return nil
}

func bareToken(secret string) Token {
	return Token{Token: secret, Scopes: []string{"read", "enqueue", "admin"}}
}

// read parses the named file, or else the default one if that exists. The root
// is nil when there is no file, or nothing in it.
func read(named string) (file string, root *yaml.Node, err error) {
	file = cmp.Or(named, defaultFile)
	f, err := os.Open(file)
	switch {
	case errors.Is(err, fs.ErrNotExist) && named == "":
		return "", nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return file, nil, errors.New("no such file: correct --config or SLUICE_CONFIG")
	case err != nil:
		return file, nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return file, nil, err
	}
	if len(text) > maxFileSize {
		return file, nil, fmt.Errorf("the file is over %d MiB: declare that many schedules through SQL", maxFileSize>>20)
	}
	root, err = parse(text)
	return file, root, err
}

func parse(text []byte) (root *yaml.Node, err error) {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(err, text)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("a second document starts on line %d: remove the --- and merge the two", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

var (
	anchorName     = regexp.MustCompile(`anchor '.*'`)
	tabIndent      = regexp.MustCompile(`(?m)^ *\t`)
	variableInFlow = regexp.MustCompile(`[\[{][^"'\n]*\$\{`)
)

// explainSyntax adds the likely cause to the parser's message.
func explainSyntax(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case anchorName.MatchString(message): // The name may be a secret that starts with *.
		return errors.New("a value starts with * and names no anchor: put it in quotes")
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		return fmt.Errorf("%s: save the file as UTF-8", message)
	case bytes.ContainsRune(text, '\u00a0'):
		return fmt.Errorf("%s: replace the file's no-break spaces with plain ones", message)
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return errors.New("the file starts with a Markdown fence: remove the ``` lines")
	case tabIndent.Match(text):
		return fmt.Errorf("%s: indent with spaces, not tabs", message)
	case variableInFlow.Match(text):
		return fmt.Errorf(`%s: inside [ ] or { }, put "${VAR}" in quotes`, message)
	}
	return fmt.Errorf("%s: check the indentation, and put a value with punctuation in quotes", message)
}
