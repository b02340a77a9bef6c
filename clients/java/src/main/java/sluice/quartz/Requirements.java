package sluice.quartz;

import java.sql.SQLException;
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
