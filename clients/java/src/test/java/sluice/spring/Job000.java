package sluice.spring;

import org.quartz.Job;
import org.quartz.JobExecutionContext;

/** The pattern of job classes that appear at run time. */
public class Job000 implements Job {
  @Override
  public void execute(JobExecutionContext context) {
    Copies.RAN.add(getClass());
  }
}
