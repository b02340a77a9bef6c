package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// disagreements has a row for each setting that has more than one value. A node that has left is a party while its declaration
// holds, and so is what is in force, which may be made of several limits. Where no live node declares a setting, those that
// serve the capability expect its default. A worker's tenants and concurrency are each node's own affair, and a draining node has no say in its workers.
const disagreements = `
	with live as (
		select id, node, declarer from sluice.process where renewed_at + lease > now() and not draining and pull_terms is null),
	declared as (select * from sluice.declarations where kind in ('capability', 'limit', 'retention') and setting <> 'name'),
	opinion (kind, name, setting, node, value, present) as (
		select kind, name, setting, node, value, present from declared
		union all
		select 'capability', s.capability, part.key, p.node, part.value, true
		from live p join sluice.serving s on s.process = p.id,
		     jsonb_each(jsonb_build_object('policy', $1::jsonb, 'limit', '{}'::jsonb, 'strategy', 'priority', 'overflow', false, 'on_fault', '')) part
		where (s.capability, part.key) not in (select name, setting from declared where present)
		union all
		select 'capability', c.name, part.key, null, part.value, null
		from sluice.capability c, jsonb_each(jsonb_strip_nulls(jsonb_build_object(
			'policy', c.policy, 'strategy', coalesce(c.strategy, 'priority'), 'overflow', c.overflow, 'on_fault', coalesce(c.on_fault, ''),
			'limit', jsonb_build_object('concurrency', c.concurrency, 'per_tenant', c.per_tenant, 'rate', c.rate,
				'rate_period', (extract(epoch from c.rate_period) * 1e6)::bigint, 'fair', nullif(c.fair, false))))) part
		union all
		select 'limit', l.name, 'limit', null, jsonb_strip_nulls(jsonb_build_object('concurrency', nullif(l.concurrency, 0), 'rate', nullif(l.rate, 0),
			'rate_period', (extract(epoch from l.rate_period) * 1e6)::bigint)), null
		from sluice.limits l where l.key is null and l.source = 'declared' and l.name in (select name from declared where kind = 'limit')
		union all
		select 'retention', k.state, 'period', null, to_jsonb((extract(epoch from k.period) * 1e6)::bigint), null
		from sluice.setting s, lateral (values
			('succeeded', s.keep_succeeded), ('faulted', s.keep_faulted), ('cancelled', s.keep_cancelled),
			('audit', greatest(s.keep_audit, (select max(value::bigint) * interval '1 microsecond' from declared where (kind, name) = ('retention', 'audit'))))) k (state, period)
		union all
		select kind, name, setting, null, to_jsonb(max(value::bigint)), null from declared where setting like 'retention.%' group by 1, 2, 3
		union all
		select 'worker', s.worker, part.key, p.node, part.value, true
		from live p join sluice.serving s on s.process = p.id join sluice.terms t on t.id = s.terms
		     left join sluice.declarations l on (l.kind, l.name, l.declarer) = ('worker', s.worker, p.declarer),
		     jsonb_each(t.spec || jsonb_build_object('backend', s.backend, 'priority', s.priority, 'weight', s.weight, 'limit', coalesce(l.value, '{}'))) part),
	camp as (
		select kind, name, setting, bool_or(node is null) as in_force,
		       array_agg(distinct node) filter (where present) as nodes, array_agg(distinct node) filter (where not present) as gone,
		       case when setting in ('timeout', 'delay', 'max_delay') then trim_scale(value::numeric / 1e9) || 's'
		            when kind = 'retention' or setting like 'retention.%'
		                then case when value::numeric % 3600e6 = 0 then trim_scale(value::numeric / 3600e6) || 'h' else trim_scale(value::numeric / 1e6) || 's' end
		            when value ? 'rate_period' then (value || jsonb_build_object('rate_period', trim_scale((value -> 'rate_period')::numeric / 1e6) || 's'))::text
		            else value::text end as shown
		from opinion group by kind, name, setting, value)
	select kind, name, setting, json_agg(json_build_object('value', shown, 'nodes', nodes, 'gone', gone, 'inForce', in_force) order by nodes, gone) as camps
	from camp group by kind, name, setting having count(*) > 1 order by kind, name, setting`

// A camp is the nodes that give a setting one value.
type camp struct {
	Value       string
	Nodes, Gone []string
	InForce     bool
}

func (c camp) String() string {
	s := c.Value
	if len(c.Nodes) > 0 {
		s += fmt.Sprintf(" on %q", c.Nodes)
	}
	if len(c.Gone) > 0 {
		s += fmt.Sprintf(" from %q, which left", c.Gone)
	}
	if c.InForce {
		s += " (in force)"
	}
	return s
}

type disagreement struct {
	Kind, Name, Setting string
	Camps               []camp
}

func (d disagreement) finding() Finding {
	subject := fmt.Sprintf("the %s of %s %q", d.Setting, d.Kind, d.Name)
	cure := "finish the deploy, or give the nodes one declaration"
	switch d.Kind {
	case "worker":
		cure = "finish the deploy, or give workers that are meant to differ different names"
	case "limit":
		subject = fmt.Sprintf("the limit %q", d.Name)
	case "retention":
		subject = fmt.Sprintf("the retention of %s jobs", d.Name)
		cure += ": the longest holds, and a node that gives none asks for the default"
		if d.Name == "audit" {
			subject = "the retention of the audit record"
			cure += "; only the schema's owner can shorten it, by keep_audit in sluice.setting"
		}
	}
	var camps []string
	for _, c := range d.Camps {
		camps = append(camps, c.String())
	}
	if i := slices.IndexFunc(d.Camps, func(c camp) bool { return len(c.Gone) > 0 }); i >= 0 {
		cure += fmt.Sprintf("; if a node has left for good, run `select sluice.retire_node('%s')`", strings.ReplaceAll(d.Camps[i].Gone[0], "'", "''"))
	}
	return Finding{false, fmt.Sprintf("nodes disagree on %s: %s", subject, strings.Join(camps, "; ")), cure}
}

// configuration is never urgent: jobs go on, and nodes differ in every rolling deploy.
func (d Doctor) configuration(ctx context.Context) ([]Finding, error) {
	defaults, err := json.Marshal(store.Policy(outcome.Policy{}.WithDefaults()))
	if err != nil {
		return nil, err
	}
	return each(ctx, d.Pool, disagreement.finding, disagreements, string(defaults))
}
