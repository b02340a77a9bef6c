// Package releases lists the releases of Sluice. Its tests hold the present code to what they
// promise: see docs/reference/compatibility.md.
package releases

// A Release is a commit that users run.
type Release struct {
	Commit string
	// Schema is its newest version. No migration up to that one may change.
	Schema int64
	// Migrations is the checksum of those migrations' names and text.
	Migrations string
}

// All are the releases, oldest first.
var All = []Release{
	{Commit: "3647a4dc08cab4d9eb3936017e1c78d74331bdad", Schema: 12, Migrations: "ded5740998ad3c28bf868aaf"},
	{Commit: "c2533a962bfdb2da9e2b81508204f149056709b8", Schema: 13, Migrations: "1888eb0cb8c9cb435ac1c8c0"},
}

// Newest returns the latest release.
func Newest() Release { return All[len(All)-1] }
