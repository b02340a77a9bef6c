package com.example.billing;

import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.TriggerBuilder.newTrigger;

import java.util.Map;
import java.util.TreeMap;
import org.quartz.JobKey;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.impl.matchers.GroupMatcher;
import org.springframework.stereotype.Service;

/** What the buttons of an admin screen call. */
@Service
public class Admin {
  private final Scheduler scheduler;

  Admin(Scheduler scheduler) {
    this.scheduler = scheduler;
  }

  public Map<TriggerKey, TriggerState> triggers() throws SchedulerException {
    var states = new TreeMap<TriggerKey, TriggerState>();
    for (var key : scheduler.getTriggerKeys(GroupMatcher.anyTriggerGroup())) {
      states.put(key, scheduler.getTriggerState(key));
    }
    return states;
  }

  /** Gives a job the screen's own trigger, or changes it. */
  public void schedule(String job, String cron) throws SchedulerException {
    var trigger = newTrigger().withIdentity(job, "admin").forJob(key(job)).withSchedule(cronSchedule(cron)).build();
    if (scheduler.rescheduleJob(trigger.getKey(), trigger) == null) {
      scheduler.scheduleJob(trigger);
    }
  }

  public void run(String job) throws SchedulerException {
    scheduler.triggerJob(key(job));
  }

  public void pause(String job) throws SchedulerException {
    scheduler.pauseJob(key(job));
  }

  public void resume(String job) throws SchedulerException {
    scheduler.resumeJob(key(job));
  }

  public void interrupt(String job) throws SchedulerException {
    scheduler.interrupt(key(job));
  }

  public void delete(String job) throws SchedulerException {
    scheduler.deleteJob(key(job));
  }

  private static JobKey key(String job) {
    return JobKey.jobKey(job, Schedules.GROUP);
  }
}
