package sluice.quartz;

import java.util.Locale;

/**
 * The properties under {@code org.quartz.jobStore}. Those of Quartz's JDBC store that say how to lock, to serialize or to
 * speak to another database are accepted, so that an application changes only the class.
 */
public abstract class Settings {
  /** How much longer than its check-in interval Quartz's JDBC store lets an instance be silent. */
  private static final long SILENCE_MILLIS = 7500;
  /** An instance checks in once a second. */
  private static final long LEAST_HEARTBEAT_MILLIS = 2000;

  String dataSource;
  String nonManagedDataSource;
  String tablePrefix = "qrtz_";
  String tenant = "default";
  long misfireThreshold = 60_000;
  long heartbeat = 2 * SILENCE_MILLIS;

  Settings() {}

  /** Names one of {@code org.quartz.dataSource}, which leads to Sluice's database. */
  public void setDataSource(String name) {
    dataSource = name;
  }

  /** Names a data source outside the container's transactions. Calls then join those through the other one. */
  public void setNonManagedTXDataSource(String name) {
    nonManagedDataSource = name;
  }

  /** Sets the tenant of the jobs that this instance's firings make. */
  public void setTenant(String tenant) {
    if (tenant.isBlank() || tenant.length() > 200) {
      throw new IllegalArgumentException("tenant has " + tenant.strip().length() + " characters: use 1 to 200");
    }
    this.tenant = tenant;
  }

  /** Names no table here. A scheduler is refused if another with its name has another prefix, since the two would become one. */
  public void setTablePrefix(String prefix) {
    tablePrefix = prefix.toLowerCase(Locale.ROOT).replaceFirst("^public\\.", "");
  }

  public void setMisfireThreshold(long millis) {
    misfireThreshold = positive("misfireThreshold", millis);
  }

  /** An instance is taken for dead once it has been silent for this and 7.5 seconds. */
  public void setClusterCheckinInterval(long millis) {
    heartbeat = positive("clusterCheckinInterval", millis) + SILENCE_MILLIS;
  }

  /** Sets that whole span, in place of the check-in interval. */
  public void setHeartbeat(long millis) {
    if (millis < LEAST_HEARTBEAT_MILLIS) {
      throw new IllegalArgumentException("heartbeat is " + millis + " ms: use " + LEAST_HEARTBEAT_MILLIS + " or more");
    }
    heartbeat = positive("heartbeat", millis);
  }

  /** Instances with one scheduler name are always a cluster. */
  public void setIsClustered(boolean unused) {}

  public void setAcquireTriggersWithinLock(boolean unused) {}

  public void setDbRetryInterval(long unused) {}

  public void setDontSetAutoCommitFalse(boolean unused) {}

  public void setDontSetNonManagedTXConnectionAutoCommitFalse(boolean unused) {}

  public void setDoubleCheckLockMisfireHandler(boolean unused) {}

  public void setDriverDelegateClass(String unused) {}

  public void setDriverDelegateInitString(String unused) {}

  public void setLockOnInsert(boolean unused) {}

  public void setMakeThreadsDaemons(boolean unused) {}

  public void setMaxMisfiresToHandleAtATime(int unused) {}

  public void setSelectWithLockSQL(String unused) {}

  public void setThreadsInheritInitializersClassLoadContext(boolean unused) {}

  public void setTxIsolationLevelReadCommitted(boolean unused) {}

  public void setTxIsolationLevelSerializable(boolean unused) {}

  public void setUseDBLocks(boolean unused) {}

  public void setUseEnhancedStatements(boolean unused) {}

  public void setUseProperties(String unused) {}

  private static long positive(String name, long millis) {
    if (millis < 1 || millis > Integer.MAX_VALUE * 1000L) {
      throw new IllegalArgumentException(name + " is " + millis + ": use a positive number of milliseconds");
    }
    return millis;
  }
}
