package connect_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// pinEnvironment makes the tests' own server the default, so that no misread string leads to another, and returns its settings.
func pinEnvironment(t *testing.T) *pgx.ConnConfig {
	server, err := pgx.ParseConfig(pgtest.Empty(t))
	must(t, err)
	t.Setenv("PGHOST", server.Host)
	t.Setenv("PGPORT", fmt.Sprint(server.Port))
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"PGUSER", "PGPASSWORD", "PGDATABASE", "PGSSLMODE", "PGOPTIONS", "PGAPPNAME", "PGTZ"} {
		t.Setenv(name, "")
	}
	return server
}

func describe(c *pgx.ConnConfig) string {
	hosts, safety := []string{fmt.Sprint(c.Host, ":", c.Port)}, "verified"
	for _, f := range c.Fallbacks {
		hosts = append(hosts, fmt.Sprint(f.Host, ":", f.Port))
		if f.TLSConfig == nil {
			safety = "optional"
		}
	}
	if c.TLSConfig == nil {
		safety = "clear"
	} else if c.TLSConfig.InsecureSkipVerify && safety == "verified" {
		safety = "encrypted"
	}
	text := fmt.Sprintf("%s:%s@%s/%s %s", c.User, c.Password, strings.Join(slices.Compact(hosts), ","), c.Database, safety)
	for _, key := range slices.Sorted(maps.Keys(c.RuntimeParams)) {
		text += " " + key + "=" + c.RuntimeParams[key]
	}
	return text
}

func TestStringsAreReadAsTheirOwnClientsReadThem(t *testing.T) {
	server := pinEnvironment(t)
	for given, want := range map[string]string{
		"postgres://u:p%40+@db.test/app?sslmode=disable&statement_timeout=5s":                                                                        "u:p@+@db.test:PORT/app clear statement_timeout=5s",
		"postgres://u:a?b@db.test/app?options=-c%20work_mem%3D8MB":                                                                                   "u:a?b@db.test:PORT/app optional options=-c work_mem=8MB",
		"psql 'postgresql://u:p@db.test/app?sslmode=require&channel_binding=require'\n":                                                              "u:p@db.test:PORT/app encrypted",
		"\uFEFF\"POSTGRES://u@[::1]:6000/app?keepalives=1&gssencmode=disable\"\r\n":                                                                  "u:@::1:6000/app optional",
		"postgres://u@db.test/app?password=a+b&fallback_application_name=x&ssl=true":                                                                 "u:a+b@db.test:PORT/app encrypted application_name=x",
		`host=db.test user = u password='a \'b;c' dbname=app sslcompression=0`:                                                                       "u:a 'b;c@db.test:PORT/app optional",
		`hostaddr=127.0.0.2 user=u password=a;b dbname=app requiressl=1`:                                                                             "u:a;b@127.0.0.2:PORT/app encrypted",
		"jdbc:postgresql://db.test:6000/app?user=u&password=a+b%26&ssl=true":                                                                         "u:a b&@db.test:6000/app verified",
		"jdbc:postgresql://a.test,b.test:6000/app?user=u&targetServerType=primary&ssl":                                                               "u:@a.test:5432,b.test:6000/app verified",
		"jdbc:postgresql:app?user=u&currentSchema=jobs&ApplicationName=x&loggerLevel=ON":                                                             "u:@localhost:PORT/app optional application_name=x search_path=jobs",
		"jdbc:postgresql://db.test/app?user=u&prepareThreshold=0&stringtype=unspecified&ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory": "u:@db.test:PORT/app encrypted",
		"postgresql+psycopg2://u:p@/app?host=a.test:6001&host=b.test:6000":                                                                           "u:p@a.test:6001,b.test:6000/app optional",
		"postgresql+asyncpg://u:p@db.test/app?ssl=require&prepared_statement_cache_size=0":                                                           "u:p@db.test:PORT/app encrypted",
		"postgresql://u:p@db.test/app?schema=public&connection_limit=5&pgbouncer=true&sslaccept=strict":                                              "u:p@db.test:PORT/app verified",
		"postgres://u:p@db.test/app?sslmode=no-verify&supa=base-pooler.x":                                                                            "u:p@db.test:PORT/app encrypted",
		`Host=db.test;Port=6000;Database=app;Username=u;Password="a;""b";SSL Mode=VerifyFull;Pooling=true`:                                           `u:a;"b@db.test:6000/app verified`,
		"User Id=u; Password=a b=; Ssl Mode=Require; Trust Server Certificate=true; Database=app; Server=db.test:6000":                               "u:a b=@db.test:6000/app encrypted",
		"pgsql:host=db.test;dbname=app;user=u":                                                                                                       "u:@db.test:PORT/app optional",
	} {
		want = strings.ReplaceAll(want, "PORT", fmt.Sprint(server.Port))
		config, err := connect.Parse(given)
		if err != nil {
			t.Errorf("%s %v", given, err)
		} else if got := describe(config.ConnConfig); got != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}

func TestEachClientsStringReachesTheServer(t *testing.T) {
	server := pinEnvironment(t)
	fill := strings.NewReplacer("HOST", server.Host, "PORT", fmt.Sprint(server.Port), "NAME", server.Database, "USER", server.User, "SECRET", server.Password)
	for _, given := range []string{
		"jdbc:postgresql://HOST:PORT/NAME?user=USER&password=SECRET&currentSchema=jobs&ApplicationName=x&prepareThreshold=0&stringtype=unspecified&ssl=false",
		"postgresql+psycopg2://USER:SECRET@HOST:PORT/NAME?keepalives=1&keepalives_idle=30",
		"postgresql://USER:SECRET@HOST:PORT/NAME?schema=public&connection_limit=1&pool_timeout=0&pgbouncer=true",
		"Host=HOST;Port=PORT;Database=NAME;Username=USER;Password=SECRET;Maximum Pool Size=5;Include Error Detail=true",
	} {
		wantText(t, open(t, fill.Replace(given), connect.Options{}), server.Database, "select current_database()")
	}
}

func TestSettingsThatPgxLacksAreHonoured(t *testing.T) {
	pinEnvironment(t)
	config, err := connect.Parse("host=db.test hostaddr=127.0.0.2 sslmode=verify-full ssl_min_protocol_version=TLSv1.3")
	if err != nil {
		t.Fatal(err)
	}
	c := config.ConnConfig
	addresses, _ := c.LookupFunc(t.Context(), c.Host)
	if c.TLSConfig.MinVersion != tls.VersionTLS13 || c.TLSConfig.ServerName != "db.test" || !slices.Equal(addresses, []string{"127.0.0.2"}) {
		t.Errorf("it would dial %v as %s, from TLS version %x", addresses, c.TLSConfig.ServerName, c.TLSConfig.MinVersion)
	}
}

func TestWhatCannotBeHonouredIsRefusedByNameAndWithoutThePassword(t *testing.T) {
	pinEnvironment(t)
	for given, want := range map[string]string{
		"postgres://u:hunter2@db.test/app?sslcrl=revoked.pem":                          "sslcrl",
		"postgres://u:hunter2@db.test/app?gssencmode=require":                          "gssencmode",
		"postgres://u:hunter2@db.test/app?sslidentity=me.p12":                          "sslidentity",
		"host=/tmp password=hunter2 requirepeer=postgres":                              "requirepeer",
		"jdbc:postgresql://db.test/app?password=hunter2&sslfactory=com.acme.Pinned":    "sslfactory",
		"jdbc:postgresql://db.test/app?password=hunter2&sslhostnameverifier=com.acme":  "sslhostnameverifier",
		"jdbc:postgresql://db.test/app?password=hunter2&socketFactory=com.acme.Tunnel": "socketFactory",
		"Host=db.test;Password=hunter2;Check Certificate Revocation=true":              "Check Certificate Revocation",
		"jdbc:mysql://db.test/app?password=hunter2":                                    "not a PostgreSQL URL",
		"mysql://u:hunter2@db.test/app?a=b":                                            "not a PostgreSQL URL",
		"db.test:5432/app?password=hunter2":                                            "not a PostgreSQL URL",
		"postgres://u:hunter2@db.test/app?ssl=perhaps":                                 "bad parameter",
		"postgres://u:x/hunter2@db.test/app":                                           "stray",
		"postgres://u:x@hunter2@db.test/app":                                           "stray",
	} {
		if _, err := connect.Parse(given); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want a refusal with %q", given, err, want)
		}
	}
}
