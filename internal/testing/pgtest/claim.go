package pgtest

// ClaimSQL returns a statement that claims for a process, as a node does, the tickets whose rows of River's meet a condition.
// Both arguments are SQL.
func ClaimSQL(process, condition string) string {
	return `
		with taken as (delete from sluice.river_job where ` + condition + ` returning id, (args -> 'job')::bigint as job)
		insert into sluice.claim (process, jobs, tickets) select ` + process + `, array_agg(job), array_agg(id) from taken group by id / 100`
}
