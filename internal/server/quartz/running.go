package quartz

import "fmt"

// instance is a JVM of Quartz's that the store shows to be alive.
type instance struct {
	Scheduler, Name, Sign string
	// Seconds is how long the sign lasts if the JVM has stopped.
	Seconds int64
}

// An instance of a cluster checks in, and Quartz takes it for dead 7.5 s after it should have. Any instance acquires a
// trigger up to half a minute before it fires it. Neither row is deleted when a JVM dies, so only their times tell.
const instancesSQL = `
	select sched_name, instance_name, sign, ceil(until / 1000.0 - extract(epoch from now()))::bigint
	from (select sched_name, instance_name, 'has just checked in', last_checkin_time + checkin_interval + 7500 from {prefix}scheduler_state
	      union all
	      select sched_name, instance_name, 'is firing a trigger', greatest(fired_time, sched_time) + 5000 from {prefix}fired_triggers
	) signs (sched_name, instance_name, sign, until)
	where until > 1000 * extract(epoch from now()) order by until desc`

// CheckStopped returns an error if Quartz is running on the store, as far as its tables show.
func (store Store) CheckStopped() error {
	if len(store.instances) == 0 {
		return nil
	}
	i := store.instances[0]
	return fmt.Errorf("the store is in use, and both Quartz and Sluice would fire its triggers: instance %q of scheduler %q is running, and %s. "+
		"Stop the application first; if you just have, import in %d s", i.Name, i.Scheduler, i.Sign, i.Seconds)
}
