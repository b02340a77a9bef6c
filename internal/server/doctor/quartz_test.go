package doctor_test

import "testing"

func TestQuartzTriggersThatNoJVMFiresAreFound(t *testing.T) {
	p := newPatient(t)
	p.exec(`
		insert into sluice.quartz_job_detail (scheduler, job_group, job_name, job_class, durable, requests_recovery)
		select name, 'g', 'j', 'Job', true, false from unnest('{away,deploying,idle,live}'::text[]) name;
		insert into sluice.quartz_trigger (
			scheduler, trigger_group, trigger_name, job_group, job_name, state, next_fire_time, start_time, priority, misfire_instruction, kind)
		select name, 'g', minutes, 'g', 'j', state, 1000 * extract(epoch from now()) + 60000 * minutes, 0, 5, 0, 'SIMPLE'
		from (values ('away', 'waiting', -120), ('away', 'waiting', 60), ('deploying', 'waiting', -1),
		             ('idle', 'paused', -120), ('idle', 'waiting', 60), ('live', 'waiting', -120)) t (name, state, minutes);
		select sluice.register_quartz('live', 600000), sluice.enqueue('quartz:away')`)
	p.finds("schedules", `urgent: no JVM runs the Quartz scheduler "away"*2h*start the application`, `note: *"deploying"`)
	p.finds("unserved", `"quartz:away"*start the application`)
}
