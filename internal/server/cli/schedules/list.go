package schedules

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/schedule"
)

// listed is a schedule under the column names of the view sluice.schedules.
type listed struct {
	Name       string           `json:"name"`
	Tenant     string           `json:"tenant"`
	Capability string           `json:"capability"`
	State      schedule.State   `json:"state"`
	Reason     string           `json:"reason,omitempty"`
	NextFireAt time.Time        `json:"next_fire_at,omitzero"`
	LastFireAt time.Time        `json:"last_fire_at,omitzero"`
	Fired      int64            `json:"fired"`
	Input      json.RawMessage  `json:"input"`
	Priority   int              `json:"priority"`
	GroupKey   string           `json:"group_key,omitempty"`
	Cron       string           `json:"cron,omitempty"`
	Every      string           `json:"every,omitempty"`
	At         time.Time        `json:"at,omitzero"`
	Zone       string           `json:"zone"`
	StartAt    time.Time        `json:"start_at,omitzero"`
	EndAt      time.Time        `json:"end_at,omitzero"`
	MaxFires   int64            `json:"max_fires,omitempty"`
	ExceptOn   []string         `json:"except_on,omitempty"`
	Misfire    schedule.Misfire `json:"misfire"`
	Overlap    schedule.Overlap `json:"overlap"`
	OrderKey   string           `json:"order_key,omitempty"`
	Condition  string           `json:"condition,omitempty"`
	Declared   bool             `json:"declared"`
	CreatedAt  time.Time        `json:"created_at"`

	Period      string               `json:"period,omitempty"`
	Hours       string               `json:"hours,omitempty"`
	Weekdays    []string             `json:"weekdays,omitempty"`
	Calendars   []schedule.Calendar  `json:"calendars,omitempty"`
	Compat      schedule.Compat      `json:"compat,omitempty"`
	MissingHour schedule.MissingHour `json:"missing_hour,omitempty"`

	SucceedWithin string    `json:"succeed_within,omitempty"`
	OnMiss        string    `json:"on_miss,omitempty"`
	Timeout       string    `json:"timeout,omitempty"`
	Missed        int64     `json:"missed"`
	LateSlot      time.Time `json:"late_slot,omitzero"`
	Troubled      bool      `json:"troubled"`

	when string
}

func newListed(s schedule.Status) listed {
	l := listed{
		Name: s.Name, Tenant: s.Tenant, Capability: s.Capability, State: s.State, Reason: s.Reason,
		NextFireAt: s.NextFireAt.UTC(), LastFireAt: s.LastFireAt.UTC(), Fired: s.Fired,
		Priority: s.Priority, GroupKey: s.GroupKey, Cron: s.Cron, At: s.At.UTC(), Zone: s.Zone,
		StartAt: s.StartAt.UTC(), EndAt: s.EndAt.UTC(), MaxFires: s.MaxFires, ExceptOn: s.ExceptOn,
		Misfire: s.Misfire, Overlap: s.Overlap, OrderKey: s.OrderKey, Condition: s.Condition, Declared: s.Declared, CreatedAt: s.CreatedAt.UTC(),
		Period: s.Period, Hours: s.Hours, Weekdays: s.Weekdays, Calendars: s.Calendars, Compat: s.Compat, MissingHour: s.MissingHour,
		Every: duration(s.Every), SucceedWithin: duration(s.SucceedWithin), OnMiss: s.OnMiss, Timeout: duration(s.Timeout),
		Missed: s.Missed, LateSlot: s.LateSlot.UTC(), Troubled: s.Troubled,
		when: s.When(),
	}
	l.Input, _ = s.Input.(json.RawMessage)
	if !s.At.IsZero() {
		l.when = "at " + render.Time(l.At)
	}
	for _, c := range s.Calendars {
		l.when += ", except " + c.String()
	}
	return l
}

func duration(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func list() *cobra.Command {
	var (
		filter schedule.Filter
		state  string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "list", Short: "List schedules, with their next fire times", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch filter.State = schedule.State(strings.ToLower(state)); filter.State {
			case "", schedule.StateActive, schedule.StatePaused, schedule.StateDone, schedule.StateInvalid:
			default:
				return command.Usage(fmt.Errorf("--state is %q: use active, paused, done or invalid", state))
			}
			pool, err := command.Open(cmd)
			if err != nil {
				return err
			}
			defer pool.Close()
			all, err := listAll(cmd.Context(), schedule.NewClient(pool), filter)
			if err != nil {
				return err
			}
			if asJSON {
				return render.JSON(cmd.OutOrStdout(), all)
			}
			rows := [][]string{{"NAME", "TENANT", "CAPABILITY", "WHEN", "STATE", "NEXT", "LAST", "REASON"}}
			for _, l := range all {
				rows = append(rows, []string{
					l.Name, l.Tenant, l.Capability, l.when, string(l.State), render.Time(l.NextFireAt), render.Time(l.LastFireAt), l.Reason,
				})
			}
			return render.Table(cmd.OutOrStdout(), rows)
		},
	}
	cmd.Flags().StringVar(&filter.Tenant, "tenant", "", "only those of this `TENANT`")
	cmd.Flags().StringVar(&filter.Capability, "capability", "", "only those for this `CAPABILITY`")
	cmd.Flags().StringVar(&filter.GroupKey, "group", "", "only those with this group `KEY`")
	cmd.Flags().StringVar(&state, "state", "", "only those in this `STATE`: active, paused, done or invalid")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func listAll(ctx context.Context, client *schedule.Client, filter schedule.Filter) ([]listed, error) {
	all := []listed{}
	filter.Limit = 1000
	for {
		page, err := client.List(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, s := range page.Schedules {
			all = append(all, newListed(s))
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return all, nil
		}
	}
}
