package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// plain drops what clients spell differently in a key or a value: "SSL Mode" is sslmode, and VerifyFull is verify-full.
func plain(s string) string {
	return strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(s))
}

// spellings returns the words in a list by their plain forms. A word may be followed by other names for it: "user=uid=username".
func spellings(list string) map[string]string {
	words := map[string]string{}
	for entry := range strings.FieldsSeq(list) {
		names := strings.Split(entry, "=")
		for _, name := range names {
			words[plain(name)] = names[0]
		}
	}
	return words
}

var (
	// keys are those that pgx knows, and those that a translation deals with.
	keys = spellings(`host=server=datasource hostaddr port dbname=database=db=initialcatalog user=username=userid=uid password=pwd=psw
		passfile service servicefile options application_name fallback_application_name connect_timeout search_path=currentschema=schema
		target_session_attrs=targetservertype=targetsessionattributes krbsrvname=kerberosservername=kerberosservicename krbspn
		ssl=requiressl sslmode sslcert=sslcertificate sslkey sslpassword sslrootcert=rootcertificate sslcertmode sslsni sslnegotiation
		sslfactory sslaccept ssl_min_protocol_version ssl_max_protocol_version channel_binding require_auth
		min_protocol_version max_protocol_version default_query_exec_mode statement_cache_capacity description_cache_capacity
		pool_max_conns pool_min_conns pool_min_idle_conns pool_max_conn_lifetime pool_max_conn_lifetime_jitter pool_max_conn_idle_time
		pool_health_check_period pool_ping_timeout pgbouncer preparethreshold`)

	// ignored tune another client, and change neither where a connection goes nor how safe it is.
	ignored = spellings(`keepalives keepalives_idle keepalives_interval keepalives_count tcpkeepalive load_balance_hosts client_encoding
		sslcompression sslfactoryarg sslresponsetimeout trustservercertificate gsslib gssdelegation gssresponsetimeout uselibpqcompat
		connection_limit pool_timeout socket_timeout login_timeout statement_cache_size prepared_statement_cache_size prepared_statements
		max_idle_connection_lifetime max_connection_lifetime command_timeout async_fallback conn_max_age conn_health_checks
		pool pool_size timeout checkout_timeout reaping_frequency reconnect encoding charset serverversion binary_parameters
		stringtype rewritebatchedinserts persistsecurityinfo supa workaround pool_mode statuscolor env name tlsmode useprivatekey safemodelevel`)

	// guards matches the keys that are about safety. One that cannot be honoured is refused, unless its value asks for nothing.
	guards      = regexp.MustCompile(`^(ssl|tls|gss|sspi|krb|kerberos|jaas|oauth|scram|auth|encrypt|require|socketfactory|cloudsql)|certificate|security`)
	asksNothing = spellings(`disable allow prefer false no off 0`)

	sslModes = spellings(`disable=false=0=off=no allow prefer require=true=1=on=yes=no-verify verify-ca verify-full`)
	targets  = spellings(`any=preferprimary primary=master standby=secondary=slave prefer-standby=prefersecondary=preferslave read-write read-only`)
	versions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
)

// translation is a connection string's parameters in pgx's words, and those that pgx has no word for.
type translation struct {
	values                         values
	hostaddr, oldestTLS, newestTLS string
}

func translate(s source) (*translation, error) {
	t := &translation{values: values{}}
	for _, p := range s.parameters {
		key := plain(p.key)
		switch known := keys[key]; {
		case known == "host" && t.values[known] != "" && strings.Contains(p.value, ":"): // SQLAlchemy repeats it.
			t.values[known] += "," + p.value
		case known != "":
			t.values[known] = p.value
		case ignored[key] != "":
		case guards.MatchString(key):
			if p.value != "" && asksNothing[plain(p.value)] == "" {
				return nil, unsupported(p.key)
			}
		case s.dialect == libpq:
			t.values[p.key] = p.value
		}
	}
	t.hostaddr, t.oldestTLS, t.newestTLS = t.take("hostaddr"), t.take("ssl_min_protocol_version"), t.take("ssl_max_protocol_version")
	if err := t.encryption(s.dialect); err != nil {
		return nil, err
	}
	if s.address == "" {
		t.fallBack("host", t.hostaddr)
	}
	t.hosts()
	t.respell("target_session_attrs", targets)
	t.respell("channel_binding", spellings(`disable prefer require`))
	t.respell("sslnegotiation", spellings(`postgres direct`))
	t.fallBack("application_name", t.take("fallback_application_name"))
	if t.values["search_path"] == "public" { // Prisma writes it into every URL, and poolers refuse it.
		delete(t.values, "search_path")
	}
	if prisma, threshold := t.take("pgbouncer"), t.take("preparethreshold"); prisma == "true" || threshold == "0" {
		t.fallBack("default_query_exec_mode", "cache_describe")
	}
	return t, nil
}

func unsupported(key string) error {
	return fmt.Errorf("has the security setting %.40s, which Sluice cannot honour: if the connection is safe without it, take it out", key)
}

func (t *translation) take(key string) string {
	defer delete(t.values, key)
	return t.values[key]
}

func (t *translation) fallBack(key, value string) {
	if t.values[key] == "" && value != "" {
		t.values[key] = value
	}
}

func (t *translation) respell(key string, words map[string]string) {
	if word := words[plain(t.values[key])]; word != "" {
		t.values[key] = word
	}
}

// encryption settles sslmode, so that a connection is checked as strictly as its own client would.
func (t *translation) encryption(d dialect) error {
	ssl, hasSSL := t.values["ssl"]
	delete(t.values, "ssl")
	if d == jdbc && hasSSL && (ssl == "" || strings.EqualFold(ssl, "true")) {
		ssl = "verify-full"
	}
	t.fallBack("sslmode", ssl)
	t.respell("sslmode", sslModes)

	switch t.take("sslfactory") {
	case "", "org.postgresql.ssl.LibPQFactory", "org.postgresql.ssl.jdbc4.LibPQFactory":
	case "org.postgresql.ssl.NonValidatingFactory":
		if strings.HasPrefix(t.values["sslmode"], "verify") {
			t.values["sslmode"] = "require"
		}
	case "org.postgresql.ssl.DefaultJavaSSLFactory":
		t.fallBack("sslrootcert", "system")
	default:
		return unsupported("sslfactory")
	}

	// Prisma's sslcert is the server's.
	accept := t.take("sslaccept")
	if accept != "" && t.values["sslkey"] == "" {
		t.fallBack("sslrootcert", t.take("sslcert"))
	}
	if accept != "" && accept != "accept_invalid_certs" {
		t.values["sslmode"] = "verify-full"
	}
	return nil
}

// hosts moves the ports out of a list such as "a:5432,b:5433".
func (t *translation) hosts() {
	var hosts, ports []string
	for entry := range strings.SplitSeq(t.values["host"], ",") {
		host, port, err := net.SplitHostPort(strings.TrimSpace(entry))
		if err != nil || strings.HasPrefix(host, "/") {
			host, port = strings.TrimSpace(entry), ""
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	if cmp.Or(ports...) == "" {
		return
	}
	for i := range ports {
		ports[i] = cmp.Or(ports[i], t.values["port"])
	}
	t.values["host"], t.values["port"] = strings.Join(hosts, ","), strings.Join(ports, ",")
}

// finish gives config what pgx cannot read from a string.
func (t *translation) finish(config *pgx.ConnConfig) error {
	oldest, knownOldest := versions[plain(t.oldestTLS)]
	newest, knownNewest := versions[plain(t.newestTLS)]
	if !knownOldest || !knownNewest {
		return errMalformed
	}
	hosts, secured := []string{config.Host}, []*tls.Config{config.TLSConfig}
	for _, f := range config.Fallbacks {
		hosts, secured = append(hosts, f.Host), append(secured, f.TLSConfig)
	}
	for _, c := range secured {
		if c != nil {
			c.MinVersion, c.MaxVersion = cmp.Or(oldest, c.MinVersion), cmp.Or(newest, c.MaxVersion)
		}
	}
	if t.hostaddr == "" {
		return nil
	}
	hosts, addresses := slices.Compact(hosts), strings.Split(t.hostaddr, ",")
	if len(hosts) != len(addresses) || strings.HasPrefix(config.Host, "/") {
		return errHostaddr
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return []string{addresses[max(0, slices.Index(hosts, host))]}, nil
	}
	return nil
}
