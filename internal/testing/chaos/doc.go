// Package chaos gives tests the means to break a cluster: nodes in processes of
// their own, and a proxy that cuts or silences their connections.
//
// Its own test runs a mixed workload on three nodes under seeded faults, and then
// checks the tables against testdata/violations.sql. CONTRIBUTING.md has the long form.
package chaos
