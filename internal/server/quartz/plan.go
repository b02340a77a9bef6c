package quartz

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/server/quartz/serial"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

const (
	maxName  = 200
	passZone = "pass the default zone of Quartz's JVM as --zone"
	// unrecovered is said of a run that began in Quartz. No schedule takes it over.
	unrecovered = "a run of it in Quartz is unfinished and requests recovery, which Sluice will not repeat: " +
		"let Quartz finish or recover it before the move, or run its job by hand"
)

var errDotNET = errors.New("it is from Quartz.NET, whose times are ticks and whose classes no JVM has: only a store of Quartz for Java can be imported")

// Verdict is what becomes of a trigger.
type Verdict string

// The verdicts.
const (
	Carried Verdict = "carried" // it fires as it did
	Changed Verdict = "changed" // it is imported, and the note says how it differs
	Idle    Verdict = "idle"    // it will not fire again
	Refused Verdict = "refused" // it cannot be carried over
)

// Item is one line of an import's report.
type Item struct {
	Name       string  `json:"name"`
	Verdict    Verdict `json:"verdict"`
	Capability string  `json:"capability,omitempty"`
	Note       string  `json:"note,omitempty"`

	trigger Trigger
	// For the job store. A durable job goes there even if its trigger does not.
	jobRow     *jobRow
	triggerRow *triggerRow
	// For a schedule.
	schedule schedule.Schedule
	job      JobDetail
	stored   storedTrigger
}

// GainsRecovery reports whether the item becomes a schedule whose runs start again after a crash, where Quartz drops them.
func (item Item) GainsRecovery() bool {
	return item.isSchedule() && !item.trigger.RequestsRecovery
}

func (item Item) isSchedule() bool {
	return (item.Verdict == Carried || item.Verdict == Changed) && item.schedule.Name != ""
}

// Options are what an import must know besides the store.
type Options struct {
	Mapping Mapping
	// Tenant is that of the schedules.
	Tenant string
	// Zone is the default zone of Quartz's JVM. If it is empty, it is worked out from the store.
	Zone string
}

// Move is an import that is yet to be applied.
type Move struct {
	// Items has each trigger, and each job that has none.
	Items []Item

	calendars    map[key][]byte
	pausedGroups []key
	origin       string
}

// planner decides on a store's triggers.
type planner struct {
	Store
	Options
	// guessed means that the zone was worked out, and doubt says why it may be wrong.
	guessed bool
	doubt   error
	// schedules counts the triggers that would become the schedule of each name.
	schedules map[string]int
}

// Plan decides what becomes of each trigger. It refuses whatever a database with the default limits would.
func Plan(store Store, o Options) *Move {
	p := planner{Store: store, Options: o, guessed: o.Zone == "", schedules: map[string]int{}}
	if p.Zone = zone(o.Zone); p.guessed {
		p.Zone, p.doubt = findZone(store, o)
	}
	for _, t := range store.Triggers {
		if p.mapped(t) {
			p.schedules[t.key()]++
		}
	}
	m := &Move{Items: make([]Item, 0, len(store.Triggers)), origin: store.origin}
	for _, t := range store.Triggers {
		m.Items = append(m.Items, p.plan(t))
	}
	if !slices.ContainsFunc(store.Triggers, Trigger.isDotNET) {
		m.calendars, m.pausedGroups = store.calendarRows(o), store.pausedGroups
	}
	return m
}

func (p planner) mapped(t Trigger) bool { return p.Mapping.Capabilities[t.Class] != "" }

func (p planner) plan(t Trigger) Item {
	item := Item{Name: t.key(), Verdict: Refused, trigger: t}
	if t.Type == "" {
		item.Name = t.jobKey()
	}
	var err error
	switch {
	case t.isDotNET():
		err = errDotNET
	case !p.mapped(t):
		err = p.copy(&item)
	case t.Type == "":
		item.Verdict, item.Note = Idle, "a job without a trigger: enqueue it when you need it"
	case !t.live():
		err = item.finish()
	case p.schedules[t.key()] > 1:
		err = fmt.Errorf("another trigger has the same group and name as this one of scheduler %q: import each --scheduler into its own --tenant", t.Scheduler)
	default:
		if err = item.convert(p.Store, p.Options); err == nil {
			err = p.judge(&item)
		}
	}
	if err != nil {
		item.Note = err.Error()
	}
	return item
}

// finish gives its verdict to a trigger that will not fire again.
func (item *Item) finish() error {
	if item.trigger.AwaitsRecovery {
		return errors.New(unrecovered)
	}
	item.Verdict, item.Note = Idle, "it has finished"
	return nil
}

// convert gives the item its schedule, or says why there is none.
func (item *Item) convert(store Store, o Options) error {
	t := item.trigger
	s, err := store.timing(t, o)
	if err != nil {
		return err
	}
	s.Name, s.Tenant, s.Capability = t.key(), o.Tenant, o.Mapping.Capabilities[t.Class]
	s.Priority, s.Overlap = priority(t.Priority), schedule.OverlapAllow
	if max(utf8.RuneCountInString(s.Name), utf8.RuneCountInString(s.Capability)) > maxName {
		return fmt.Errorf("its name or capability is longer than %d characters: rename it", maxName)
	}
	if err := cmp.Or(routing.ValidateName("capability", s.Capability), routing.ValidateName("tenant", s.Tenant)); err != nil {
		return err
	}
	if t.NonConcurrent {
		// Quartz keeps apart the runs of a job, whichever of its triggers fire them.
		s.Overlap, s.OrderKey = schedule.OverlapQueue, "quartz:"+t.jobKey()
		if utf8.RuneCountInString(s.OrderKey) > maxName {
			s.OrderKey = fmt.Sprintf("quartz:%x", sha256.Sum256([]byte(t.jobKey())))
		}
	}
	if s.Input, err = item.readData(); err != nil {
		return err
	}
	item.schedule = s
	return s.Validate()
}

// readData gives the item its job and its trigger, and returns their merged data.
func (item *Item) readData() (plainData, error) {
	t := item.trigger
	ofJob, err := readData(t.JobData)
	if err != nil {
		return nil, dataError("its job's data", err)
	}
	own, err := readData(t.Data)
	if err != nil {
		return nil, dataError("its data", err)
	}
	item.job = JobDetail{
		Group: t.JobGroup, Name: t.JobName, Class: t.Class, Description: t.JobDescription, Data: ofJob,
		Durable: t.Durable, RequestsRecovery: t.RequestsRecovery, NonConcurrent: t.NonConcurrent, PersistsData: t.PersistsData,
	}
	item.stored = storedTrigger{
		FiredTrigger: t.fired(own),
		Inherited:    slices.DeleteFunc(slices.Sorted(maps.Keys(ofJob)), func(key string) bool { return own[key].Type != "" }),
	}
	merged := maps.Clone(ofJob)
	maps.Copy(merged, own)
	input, err := merged.plain()
	if err != nil {
		return nil, dataError("its data, with its job's,", err)
	}
	return input, nil
}

func dataError(name string, err error) error {
	wayOut := "store it again in Quartz"
	if _, ok := errors.AsType[*serial.ClassError](err); ok {
		wayOut = "leave its class out of --map, or keep only strings, numbers, booleans and dates in it"
	} else if errors.Is(err, errHuge) {
		wayOut = "keep a reference in it instead"
	}
	return fmt.Errorf("%s %w; %s, or write this schedule by hand", name, err, wayOut)
}

// remarks are what the report says of a trigger that is imported.
type remarks struct{ changes, notes []string }

// remark returns what holds for a trigger wherever it goes, or why it cannot go.
func (p planner) remark(t Trigger) (r remarks, err error) {
	if t.AwaitsRecovery {
		r.changes = append(r.changes, unrecovered)
	}
	// With a calendar that only a JVM can read, there are no times to compare.
	if !p.goesByJVM(t, p.Mapping) || !p.mapped(t) && p.calendars[key{t.Scheduler, t.Calendar}].err != nil {
		return r, nil
	} else if p.doubt != nil {
		return r, p.doubt
	}
	switch misfit := fmt.Sprintf("in zone %s it would not fire when Quartz has it next", p.Zone); {
	case p.fit(t, p.Options) != fitsNot:
		if p.guessed {
			r.notes = append(r.notes, fmt.Sprintf("it goes by the zone of Quartz's JVM, taken to be %s (see --zone)", p.Zone))
		}
	case p.guessed:
		return r, errors.New(misfit + ": " + passZone)
	default:
		r.changes = append(r.changes, misfit+": check --zone")
	}
	return r, nil
}

func (item *Item) carry(capability string, r remarks) {
	item.Verdict, item.Capability, item.Note = Carried, capability, strings.Join(slices.Concat(r.changes, r.notes), "; ")
	if len(r.changes) > 0 {
		item.Verdict = Changed
	}
}

// judge gives its verdict to an item that has a schedule.
func (p planner) judge(item *Item) error {
	t := item.trigger
	r, err := p.remark(t)
	if err != nil {
		return err
	}
	if dropsTimes(item.schedule) {
		r.changes = append(r.changes, "with W and several times a day, Quartz leaves out some that will now fire")
	}
	if t.keepsRepeats() && t.Calendar != "" {
		r.changes = append(r.changes, "a misfire will not put off its last time, as it does in Quartz")
	}
	if t.PersistsData {
		r.changes = append(r.changes, "its job's data is kept from run to run only if the worker saves it")
	}
	if t.stopped() {
		r.notes = append(r.notes, "it is "+t.State+" in Quartz, and starts paused")
	}
	r.notes = append(r.notes, "its worker's timeout and retries apply, where Quartz has neither")
	if !t.RequestsRecovery {
		r.notes = append(r.notes, "a run that is cut off starts again, where Quartz drops it")
	}
	item.carry(item.schedule.Capability, r)
	return nil
}

// dropsTimes reports whether a schedule or a calendar of it has an expression with which Quartz departs from its own manual.
func dropsTimes(s schedule.Schedule) bool {
	drops := func(expression string) bool {
		fields := strings.Fields(strings.ToUpper(expression))
		return len(fields) > 3 && strings.Contains(fields[3], "W") && strings.ContainsAny(strings.Join(fields[:3], ""), "*,-/")
	}
	return drops(s.Cron) || slices.ContainsFunc(s.Calendars, func(c schedule.Calendar) bool { return drops(c.Cron) })
}
