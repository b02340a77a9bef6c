package sluice.quartz;

import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.Scheduler;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.UnableToInterruptJobException;
import org.quartz.core.JobRunShell;
import org.quartz.core.JobRunShellFactory;
import org.quartz.core.QuartzScheduler;
import org.quartz.core.QuartzSchedulerResources;
import org.quartz.core.SchedulerSignalerImpl;
import org.quartz.listeners.JobListenerSupport;
import org.quartz.listeners.SchedulerListenerSupport;
import org.quartz.spi.SchedulerSignaler;
import org.quartz.spi.TriggerFiredBundle;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/**
 * Learns what Quartz does not tell a store: a job's exception, a veto, and that a listener threw and so ended a run.
 * Quartz has no way for a store to add a plugin, so this finds the scheduler behind its signaler.
 */
final class Watch implements JobRunShellFactory {
  private static final Logger LOG = LoggerFactory.getLogger(Watch.class);
  private static final ThreadLocal<Shell> CURRENT = new ThreadLocal<>();

  private final QuartzScheduler scheduler;
  private final JobRunShellFactory shells;
  private final Runner runner;

  private Watch(QuartzScheduler scheduler, JobRunShellFactory shells, Runner runner) {
    this.scheduler = scheduler;
    this.shells = shells;
    this.runner = runner;
  }

  static Watch install(SchedulerSignaler signaler, Runner runner) throws SchedulerConfigException {
    var scheduler = behind(signaler);
    var resources = (QuartzSchedulerResources) Internals.read(QuartzScheduler.class, "resources", scheduler);
    var watch = new Watch(scheduler, resources.getJobRunShellFactory(), runner);
    resources.setJobRunShellFactory(watch);
    scheduler.addInternalJobListener(new Outcomes());
    scheduler.addInternalSchedulerListener(new Errors());
    return watch;
  }

  /** Is negative for a pool that does not know its size, as one over a Spring executor does not. */
  static int poolSize(SchedulerSignaler signaler) throws SchedulerConfigException {
    return behind(signaler).getThreadPoolSize();
  }

  /** As Quartz does, leaves alone a job that is not an InterruptableJob. */
  void interrupt(String id) {
    try {
      scheduler.interrupt(id);
    } catch (UnableToInterruptJobException e) {
      LOG.warn("the run {} is over for Sluice, but goes on here: {}", id, e.getMessage());
    }
  }

  @Override
  public void initialize(Scheduler given) throws SchedulerConfigException {
    shells.initialize(given);
  }

  @Override
  public JobRunShell createJobRunShell(TriggerFiredBundle bundle) throws SchedulerException {
    return new Shell(shells.createJobRunShell(bundle), bundle, runner);
  }

  private static QuartzScheduler behind(SchedulerSignaler signaler) throws SchedulerConfigException {
    return (QuartzScheduler) Internals.read(SchedulerSignalerImpl.class, "sched", signaler);
  }

  private static final class Shell extends JobRunShell {
    private final JobRunShell inner;
    private final Runner runner;
    private final Run run;
    private SchedulerException complaint;
    private boolean executed;
    private JobExecutionException thrown;

    Shell(JobRunShell inner, TriggerFiredBundle bundle, Runner runner) {
      super(null, bundle);
      this.inner = inner;
      this.runner = runner;
      run = runner.find(bundle.getTrigger().getFireInstanceId());
    }

    @Override
    public void initialize(QuartzScheduler scheduler) throws SchedulerException {
      try {
        inner.initialize(scheduler);
        run.error = "the scheduler's thread pool refused the run"; // Until the pool shows otherwise.
      } catch (SchedulerException e) {
        run.error = Shown.reason(e);
        throw e;
      } catch (RuntimeException | Error e) { // Quartz would lose the run, and its thread here would never be free again.
        run.error = Shown.reason(e);
        throw new SchedulerException(e);
      }
    }

    @Override
    public void run() {
      run.error = null;
      CURRENT.set(this);
      try (var capture = run.log.capture()) {
        inner.run();
      } finally {
        CURRENT.remove();
        if (runner.find(run.id()) != null) {
          endUntold();
        }
      }
    }

    /** Quartz's own stores would keep a non-concurrent job blocked for ever here. */
    private void endUntold() {
      var instruction = CompletedExecutionInstruction.NOOP;
      try {
        if (executed) {
          instruction = run.fired.executionComplete(null, thrown);
        } else {
          run.error = "a listener or Quartz threw, before or after the job: " + (complaint == null ? "see the log" : Shown.reason(complaint));
        }
      } finally {
        runner.end(run.id(), instruction);
      }
    }
  }

  private static final class Outcomes extends JobListenerSupport {
    @Override
    public String getName() {
      return Outcomes.class.getName();
    }

    @Override
    public void jobExecutionVetoed(JobExecutionContext context) {
      CURRENT.get().run.vetoed = true;
    }

    @Override
    public void jobWasExecuted(JobExecutionContext context, JobExecutionException thrown) {
      var shell = CURRENT.get();
      shell.executed = true;
      shell.thrown = thrown;
      shell.run.error = thrown == null ? null : Shown.reason(thrown);
      if (thrown != null) {
        shell.run.log.write(Level.ERROR, "", thrown);
      }
    }
  }

  private static final class Errors extends SchedulerListenerSupport {
    @Override
    public void schedulerError(String message, SchedulerException cause) {
      var shell = CURRENT.get();
      if (shell != null) {
        shell.complaint = new SchedulerException(message, cause);
      }
    }
  }
}
