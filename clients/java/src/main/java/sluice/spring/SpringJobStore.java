package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.JobPersistenceException;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.spi.ClassLoadHelper;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;
import sluice.quartz.Connections;
import sluice.quartz.SluiceJobStore;

/**
 * The store that {@code sluice.quartz.enabled} installs. Code that was written for the in-memory store schedules its jobs
 * at every start, and expects to find none. So while such an application starts, its first write of each key replaces.
 */
public final class SpringJobStore extends SluiceJobStore {
  /** Quartz makes a store from its class, on the thread that sets this. */
  static final ThreadLocal<Setup> SETUP = new ThreadLocal<>();

  @FunctionalInterface
  interface Work {
    void run(Connection connection) throws SQLException, SchedulerException;
  }

  private final Setup setup = SETUP.get();
  private final ThreadLocal<Connection> transaction = new ThreadLocal<>();
  private Connections connections;
  /** The keys that this start has stored, or null once no write replaces unasked. */
  private volatile Set<List<Object>> stored;

  public SpringJobStore() {
    if (setup == null) {
      throw new IllegalStateException("SpringJobStore is not for org.quartz.jobStore.class: set sluice.quartz.enabled=true instead");
    }
    stored = setup.wasInMemory() ? ConcurrentHashMap.newKeySet() : null;
  }

  @Override
  public void initialize(ClassLoadHelper classes, SchedulerSignaler signaler) throws SchedulerConfigException {
    try {
      super.initialize(classes, signaler);
    } catch (SchedulerConfigException e) {
      var failure =
          e.getMessage().startsWith("Quartz ")
              ? e
              : new SchedulerConfigException(e.getMessage() + ". If Sluice has a database of its own, name it in " + OwnPool.URL, e.getCause());
      try {
        if (connections != null) {
          connections.close();
        }
      } catch (SQLException closing) {
        failure.addSuppressed(closing);
      }
      throw failure;
    }
  }

  @Override
  protected Connections connections() throws SchedulerConfigException {
    var ofSpring = setup.connect(this);
    connections = ofSpring == null ? super.connections() : ofSpring;
    return new Connections() {
      @Override
      public Connection open() throws SQLException {
        return connections.open();
      }

      @Override
      public Connection join() throws SQLException {
        return transaction.get() == null ? connections.join() : transaction.get();
      }

      @Override
      public void leave(Connection joined) throws SQLException {
        if (transaction.get() == null) {
          connections.leave(joined);
        }
      }

      @Override
      public void close() throws SQLException {
        connections.close();
      }
    };
  }

  /** Runs work in one transaction with the calls of the scheduler that it makes. */
  void transact(Work work) throws SchedulerException {
    try (var own = new Transaction(connections.open())) {
      transaction.set(own.connection);
      work.run(own.connection);
      own.connection.commit();
    } catch (SQLException e) {
      throw new JobPersistenceException("Sluice's database failed as the scheduler's beans were stored: " + e.getMessage(), e);
    } finally {
      transaction.remove();
    }
  }

  void started() {
    stored = null;
  }

  @Override
  public void storeJob(JobDetail job, boolean replace) throws JobPersistenceException {
    super.storeJob(job, areFirst(List.of(job.getKey())) || replace);
  }

  @Override
  public void storeTrigger(OperableTrigger trigger, boolean replace) throws JobPersistenceException {
    super.storeTrigger(trigger, areFirst(List.of(trigger.getKey())) || replace);
  }

  @Override
  public void storeJobsAndTriggers(Map<JobDetail, Set<? extends Trigger>> jobs, boolean replace) throws JobPersistenceException {
    var keys = new ArrayList<Object>();
    jobs.forEach(
        (job, triggers) -> {
          keys.add(job.getKey());
          triggers.forEach(trigger -> keys.add(trigger.getKey()));
        });
    super.storeJobsAndTriggers(jobs, areFirst(keys) || replace);
  }

  @Override
  public void storeCalendar(String name, Calendar calendar, boolean replace, boolean updateTriggers) throws JobPersistenceException {
    super.storeCalendar(name, calendar, areFirst(List.of(name)) || replace, updateTriggers);
  }

  private boolean areFirst(List<Object> keys) {
    var seen = stored;
    boolean first = seen != null;
    for (int i = 0; seen != null && i < keys.size(); i++) {
      first &= seen.add(List.of(keys.get(i).getClass(), keys.get(i)));
    }
    return first;
  }
}
