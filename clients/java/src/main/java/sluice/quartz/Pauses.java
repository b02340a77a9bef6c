package sluice.quartz;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.TriggerKey;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.impl.matchers.StringMatcher.StringOperatorName;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Pausing and resuming. As in Quartz's JDBC store, a group of triggers is remembered as paused, and a group of jobs is not. */
final class Pauses {
  private static final Logger LOG = LoggerFactory.getLogger(Pauses.class);
  private static final int MOST_CAUGHT_UP = 1000;

  /** Some of a scheduler's triggers. */
  record Choice(String condition, List<Object> values) {
    static Choice of(TriggerKey key) {
      return new Choice("trigger_group = ? and trigger_name = ?", List.of(key.getGroup(), key.getName()));
    }

    static Choice of(JobKey key) {
      return new Choice("job_group = ? and job_name = ?", List.of(key.getGroup(), key.getName()));
    }

    /** A matcher of null is any group. */
    static Choice of(String column, GroupMatcher<?> given) {
      var matcher = given == null ? GroupMatcher.anyJobGroup() : given;
      return new Choice(Definitions.matching(column, matcher), List.of(matcher.getCompareToValue()));
    }

    String where() {
      return " where scheduler = ? and " + condition;
    }
  }

  private Pauses() {}

  /** The condition on the state is one that the index of all waiting triggers cannot answer. */
  static void pause(Session session, Choice triggers) throws SQLException {
    session.update("update sluice.quartz_trigger set state = 'paused'" + triggers.where() + " and state || '' = 'waiting'", triggers.values().toArray());
  }

  static void resume(Session session, Choice triggers) throws SQLException {
    session.update("update sluice.quartz_trigger set state = 'waiting'" + triggers.where() + " and state = 'paused'", triggers.values().toArray());
  }

  /**
   * Applies the misfire instructions of paused triggers, so that whoever resumes them sees their next times at once.
   * Of a great many, the rest misfire as their turn comes to fire.
   */
  static void catchUp(Session session, Choice triggers, Rows rows, Misfires misfires) throws SQLException, JobPersistenceException {
    var values = new ArrayList<>(triggers.values());
    values.add(misfires.missedBefore());
    session.list(
        row -> {
          try {
            var trigger = rows.trigger(row);
            return misfires.apply(session, trigger, rows.calendar(session, trigger.getCalendarName()));
          } catch (JobPersistenceException e) {
            LOG.warn("{} is resumed, but will not fire", Rows.triggerKey(row), e);
            return false;
          }
        },
        "select * from sluice.quartz_trigger" + triggers.where() + " and state = 'paused' and next_fire_time < ? limit " + MOST_CAUGHT_UP + " for no key update",
        values.toArray());
  }

  static Set<String> pauseGroups(Session session, GroupMatcher<TriggerKey> matcher) throws SQLException, JobPersistenceException {
    lockGroups(session);
    var triggers = Choice.of("trigger_group", matcher);
    pause(session, triggers);
    var groups =
        matcher.getCompareWithOperator() == StringOperatorName.EQUALS
            ? new HashSet<>(Set.of(matcher.getCompareToValue()))
            : groups(session, "trigger_group", "sluice.quartz_trigger", matcher);
    for (var group : groups) {
      remember(session, group);
    }
    return groups;
  }

  static void remember(Session session, String group) throws SQLException {
    session.update("insert into sluice.quartz_paused_group values (?, ?) on conflict do nothing", group);
  }

  static void forget(Session session, GroupMatcher<TriggerKey> matcher) throws SQLException, JobPersistenceException {
    lockGroups(session);
    var groups = Choice.of("trigger_group", matcher);
    session.update("delete from sluice.quartz_paused_group" + groups.where(), groups.values().toArray());
  }

  static Set<String> groups(Session session, String column, String table, GroupMatcher<?> matcher) throws SQLException, JobPersistenceException {
    var choice = Choice.of(column, matcher);
    return new HashSet<>(session.strings("select distinct " + column + " from " + table + choice.where(), choice.values().toArray()));
  }

  /** Waits for the transactions that are storing triggers, and keeps out new ones. */
  private static void lockGroups(Session session) throws SQLException, JobPersistenceException {
    session.finds("select pg_advisory_xact_lock(1397511496, hashtext(?))");
  }
}
