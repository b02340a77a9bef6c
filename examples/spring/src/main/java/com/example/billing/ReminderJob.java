package com.example.billing;

import org.quartz.Job;
import org.quartz.JobExecutionContext;

/** Runs once for an order that is not paid in time. */
public class ReminderJob implements Job {
  private final Ledger ledger;

  public ReminderJob(Ledger ledger) {
    this.ledger = ledger;
  }

  @Override
  public void execute(JobExecutionContext context) {
    ledger.write("reminder", context.getMergedJobDataMap().getString("order"));
  }
}
