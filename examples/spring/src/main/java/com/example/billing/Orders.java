package com.example.billing;

import static org.quartz.JobBuilder.newJob;
import static org.quartz.TriggerBuilder.newTrigger;

import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import org.quartz.JobKey;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Each order has a reminder until it is paid. The order and its reminder commit together, or not at all. */
@Service
@Transactional(rollbackFor = SchedulerException.class)
public class Orders {
  private static final String GROUP = "reminders";

  private final Scheduler scheduler;
  private final Ledger ledger;

  Orders(Scheduler scheduler, Ledger ledger) {
    this.scheduler = scheduler;
    this.ledger = ledger;
  }

  public void place(String order, Duration toPay) throws SchedulerException {
    ledger.write("order", order);
    scheduler.scheduleJob(
        newJob(ReminderJob.class).withIdentity(order, GROUP).usingJobData("order", order).build(),
        newTrigger().withIdentity(order, GROUP).startAt(Date.from(Instant.now().plus(toPay))).build());
  }

  public void pay(String order) throws SchedulerException {
    ledger.write("payment", order);
    scheduler.deleteJob(JobKey.jobKey(order, GROUP));
  }
}
