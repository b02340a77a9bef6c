//go:build peers

package jobs_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const invoiceJSON = `{"id": 42}`

func byPgx(ctx context.Context, tx pgx.Tx, invoice map[string]int, key string) (id int64, err error) {
	err = tx.QueryRow(ctx, `select sluice.enqueue($1, $2::jsonb, key => $3)`, "read-invoice", invoice, key).Scan(&id)
	return id, err
}

func byDatabaseSQL(ctx context.Context, tx *sql.Tx, invoiceJSON json.RawMessage, key string) (id int64, err error) {
	err = tx.QueryRowContext(ctx, `select sluice.enqueue($1, $2::jsonb, key => $3)`, "read-invoice", string(invoiceJSON), key).Scan(&id)
	return id, err
}

func TestEachDriverEnqueuesWithBoundParameters(t *testing.T) {
	f := newFixture(t)
	ctx, packages := t.Context(), t.TempDir()
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Stderr = "testdata/drivers", t.Output()
		cmd.Env = append(os.Environ(), "PYTHONPATH="+packages, "NODE_PATH="+filepath.Join(packages, "node_modules"))
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run("python3", "-m", "pip", "install", "-q", "--no-compile", "--target", packages, "psycopg[binary]==3.2.9", "psycopg2-binary==2.9.10")
	run("npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", packages, "pg@8.16.3")
	run("mvn", "-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory="+packages)

	address := sure(url.Parse(f.pool.Config().ConnString()))
	password, _ := address.User.Password()
	jdbc := "jdbc:postgresql://" + address.Host + address.Path + "?" + url.Values{"user": {address.User.Username()}, "password": {password}}.Encode()
	address.RawQuery = ""
	db := stdlib.OpenDBFromPool(f.pool)
	defer db.Close()
	pgxTx, sqlTx := sure(f.pool.Begin(ctx)), sure(db.BeginTx(ctx, nil))
	ids := map[string]string{
		"pgx":          strconv.FormatInt(sure(byPgx(ctx, pgxTx, map[string]int{"id": 42}, "pgx")), 10),
		"database/sql": strconv.FormatInt(sure(byDatabaseSQL(ctx, sqlTx, json.RawMessage(invoiceJSON), "database/sql")), 10),
	}
	must(t, pgxTx.Commit(ctx))
	must(t, sqlTx.Commit())
	ids["json_build_object"] = f.text(`select sluice.enqueue('read-invoice', json_build_object('id', 42)::jsonb, key => 'json_build_object');`)
	ids["JDBC"] = run("java", "-cp", filepath.Join(packages, "*"), "Enqueue.java", jdbc)
	ids["psycopg"] = run("python3", "enqueue.py", "psycopg", address.String())
	ids["psycopg2"] = run("python3", "enqueue.py", "psycopg2", address.String())
	ids["node-postgres"] = run("node", "enqueue.cjs", address.String())

	for driver, id := range ids {
		if job := f.job(sure(strconv.ParseInt(id, 10, 64))); job.Key != driver || string(job.Input) != invoiceJSON {
			t.Errorf("%s made %+v", driver, job)
		}
	}
}

func TestTheDocumentedCallsAreThoseThatAreTested(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var tested string
	for _, file := range append(sure(filepath.Glob("testdata/drivers/*.*")), "drivers_test.go") {
		tested += words(string(sure(os.ReadFile(file))))
	}
	_, section, _ := strings.Cut(string(sure(os.ReadFile("../docs/how-to/enqueue-from-sql.md"))), "\n## From a driver\n")
	section, _, _ = strings.Cut(section, "\n## ")
	calls := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(calls) < 6 {
		t.Fatalf("the page has %d calls", len(calls))
	}
	for _, call := range calls {
		if !strings.Contains(tested, words(call[1])) {
			t.Errorf("no test makes this call:\n%s", call[1])
		}
	}
}
