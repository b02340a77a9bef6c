package sluice.quartz;

import java.sql.SQLException;
import org.quartz.JobPersistenceException;
import org.quartz.SchedulerConfigException;
import org.quartz.core.QuartzScheduler;
import sluice.Versions;

/** What the store checks as it starts. */
final class Requirements {
  private Requirements() {}

  static void checkQuartz() throws SchedulerConfigException {
    var major = QuartzScheduler.getVersionMajor();
    checkQuartz(major.equals("UNKNOWN") ? null : major + "." + QuartzScheduler.getVersionMinor() + "." + QuartzScheduler.getVersionIteration());
  }

  static void checkQuartz(String version) throws SchedulerConfigException {
    try {
      Versions.require("Quartz", version, "2.3", "2.5");
    } catch (IllegalStateException e) {
      throw new SchedulerConfigException(e.getMessage());
    }
  }

  static void claimName(Database database, String name, String prefix) throws SchedulerConfigException {
    String first;
    try {
      first = database.apart(session -> session.strings("select sluice.claim_quartz_name(?, ?)", prefix)).get(0);
    } catch (JobPersistenceException e) {
      throw new SchedulerConfigException(e.getMessage(), e);
    }
    if (!first.equals(prefix)) {
      throw new SchedulerConfigException(
          ("Quartz keeps schedulers apart by their tablePrefix, and Sluice only by name. The name %s belongs to one with the prefix \"%s\", and this has \"%s\":"
                  + " give it another org.quartz.scheduler.instanceName, or that org.quartz.jobStore.tablePrefix if they are the same scheduler")
              .formatted(name, first, prefix));
    }
  }

  static void checkDatabase(Connections connections) throws SchedulerConfigException {
    try (var connection = connections.open()) {
      var product = connection.getMetaData().getDatabaseProductName();
      if (!product.equals("PostgreSQL")) {
        throw new SchedulerConfigException(
            "the data source of SluiceJobStore leads to " + product + ": give it one for Sluice's database, which is PostgreSQL");
      }
      try (var statement = connection.createStatement()) {
        statement.execute("select from sluice.quartz_trigger limit 0");
      } finally {
        if (!connection.getAutoCommit()) {
          connection.rollback();
        }
      }
    } catch (SQLException e) {
      var remedy =
          switch (String.valueOf(e.getSQLState())) {
            case "42P01", "3F000" -> "run \"migrate up\" on it, or give the store a data source for Sluice's database";
            case "42501" -> "have its owner run: call sluice.grant_profile('quartz', 'THE ROLE')";
            default -> "check its data source";
          };
      throw new SchedulerConfigException("SluiceJobStore cannot use its database (" + e.getMessage() + "): " + remedy, e);
    }
  }
}
