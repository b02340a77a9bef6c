package connect

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// values are settings by name, each written as current_setting shows it. One that a server lacks is passed over.
type values map[string]string

func (v values) names() []string { return slices.Sorted(maps.Keys(v)) }

const isolation = "default_transaction_isolation"

// basics hold for users' SQL too. Formats decide how a SQL worker's rows read as its output, and a pool's connections are meant to idle.
var basics = values{
	"DateStyle": "ISO", "IntervalStyle": "postgres", "bytea_output": "hex", "extra_float_digits": "1",
	"idle_session_timeout": "0", "idle_in_transaction_session_timeout": "1min",
}

// semantics are what Sluice's own statements are written for. The limits that a DBA puts on
// a statement's time and memory are left alone, and so is default_transaction_read_only.
var semantics = values{
	isolation:                          "read committed",
	"synchronous_commit":               "local",
	"search_path":                      "pg_catalog, public",
	"session_replication_role":         "origin",
	"DateStyle":                        "ISO, MDY",
	"TimeZone":                         "UTC",
	"array_nulls":                      "on",
	"transform_null_equals":            "off",
	"quote_all_identifiers":            "off",
	"row_security":                     "on",
	"restrict_nonsystem_relation_kind": "",
	"plpgsql.extra_errors":             "none",
	"exit_on_error":                    "off",
	"lock_timeout":                     "0",

	"enable_indexscan": "on", "enable_indexonlyscan": "on", "enable_tidscan": "on", "enable_nestloop": "on",
	"enable_seqscan": "on", "enable_bitmapscan": "on", "enable_sort": "on", "enable_hashjoin": "on", "enable_hashagg": "on",
	"plan_cache_mode": "auto", "jit": "off",
}

// ofTheSession mean nothing in a transaction behind a pooler.
var ofTheSession = []string{"idle_session_timeout", "tcp_user_timeout"}

func settingsFor(use Use) values {
	v := maps.Clone(basics)
	if use.runsOwnSQL() {
		maps.Copy(v, semantics)
	}
	if use == Node {
		// A plan that was cached while the tables were empty must not scan them once they fill,
		// and a reply to a node that has frozen must not hold its locks for long.
		maps.Copy(v, values{"enable_seqscan": "off", "enable_bitmapscan": "off", "tcp_user_timeout": "10s"})
	}
	if use == Migrations {
		// An index that is cut short while it is built stays behind, invalid.
		maps.Copy(v, values{"statement_timeout": "0", "transaction_timeout": "0"})
		delete(v, "TimeZone") // The version records are in the default one.
	}
	return v
}

// overrides reports whether a setting is to be overridden. Most are, whatever was found.
func overrides(name, found, wanted string, given map[string]string) bool {
	asked := given[name] != "" || strings.Contains(given["options"], name)
	switch name {
	case "synchronous_commit": // A wait for standbys stays.
		return wanted == "off" || found == "off" && !asked
	case "lock_timeout", "statement_timeout":
		return !asked
	case "idle_in_transaction_session_timeout":
		return found != "0"
	case "search_path": // Unless it is listed later, pg_catalog comes first.
		return strings.Index(strings.ToLower(found), "pg_catalog") > 0
	case "DateStyle": // For users' SQL, the order of day and month stays.
		return !strings.HasPrefix(found, wanted+",")
	case "session_replication_role": // Few roles may set it.
		return found == "replica"
	default:
		return true
	}
}

// setStartupParameters sets what must hold before the first statement is read. Poolers keep these for each client.
func setStartupParameters(parameters map[string]string, use Use) {
	parameters[encoding] = utf8
	parameters["application_name"] = cmp.Or(parameters["application_name"], "sluice")
	if use.runsOwnSQL() {
		parameters["standard_conforming_strings"] = "on"
	}
}
