package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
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
 * The store that {@code sluice.quartz.enabled} installs. Code that was written for a store that forgets schedules its jobs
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
  /** Has the transaction of a thread that is in {@link #transact}. */
  private final Map<Thread, Connection> transactions = new ConcurrentHashMap<>();

  private String name;
  private Connections connections;
  /** The keys that this start has stored, or null once no write replaces unasked. */
  private volatile Set<List<Object>> stored;

  public SpringJobStore() {
    if (setup == null) {
      throw new IllegalStateException("SpringJobStore is not for org.quartz.jobStore.class: set sluice.quartz.enabled=true instead");
    }
    stored = setup.wasForgetful() ? ConcurrentHashMap.newKeySet() : null;
  }

  @Override
  public void setInstanceName(String name) {
    super.setInstanceName(name);
    this.name = name;
  }

  @Override
  public void initialize(ClassLoadHelper classes, SchedulerSignaler signaler) throws SchedulerConfigException {
    try {
      super.initialize(classes, signaler);
      BeanReference.BEANS.put(name, setup.beans());
    } catch (SchedulerConfigException e) {
      throw setup.explain(e);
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
        var own = transactions.get(Thread.currentThread());
        return own == null ? connections.join() : own;
      }

      @Override
      public void leave(Connection joined) throws SQLException {
        if (!transactions.containsKey(Thread.currentThread())) {
          connections.leave(joined);
        }
      }

      @Override
      public void close() throws SQLException {
        BeanReference.BEANS.remove(name, setup.beans());
        connections.close();
      }
    };
  }

  /** Runs work in one transaction with the calls of the scheduler that it makes. */
  void transact(Work work) throws SchedulerException {
    try (var own = new Transaction(connections.open())) {
      transactions.put(Thread.currentThread(), own.connection);
      work.run(own.connection);
      own.connection.commit();
    } catch (SQLException e) {
      throw new JobPersistenceException("Sluice's database failed as the scheduler's beans were stored: " + e.getMessage(), e);
    } finally {
      transactions.remove(Thread.currentThread());
    }
  }

  void started() {
    stored = null;
  }

  @Override
  public void storeJob(JobDetail job, boolean replace) throws JobPersistenceException {
    super.storeJob(BeanReference.within(job, name, setup.beans()), areFirst(List.of(job.getKey())) || replace);
  }

  @Override
  public void storeTrigger(OperableTrigger trigger, boolean replace) throws JobPersistenceException {
    super.storeTrigger(trigger, areFirst(List.of(trigger.getKey())) || replace);
  }

  @Override
  public void storeJobsAndTriggers(Map<JobDetail, Set<? extends Trigger>> jobs, boolean replace) throws JobPersistenceException {
    var keys = new ArrayList<Object>();
    var storable = new LinkedHashMap<JobDetail, Set<? extends Trigger>>();
    jobs.forEach(
        (job, triggers) -> {
          storable.put(BeanReference.within(job, name, setup.beans()), triggers);
          keys.add(job.getKey());
          triggers.forEach(trigger -> keys.add(trigger.getKey()));
        });
    super.storeJobsAndTriggers(storable, areFirst(keys) || replace);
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
