package sluice;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.Objects;

/** What a handler throws to end its attempt in something other than success or an error. */
public final class OutcomeException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final String outcome;
  private final Duration delay;
  private final String limit;

  private OutcomeException(String outcome, String reason, Duration delay) {
    this(outcome, reason, delay, null);
  }

  private OutcomeException(String outcome, String reason, Duration delay, String limit) {
    super(reason);
    this.outcome = outcome;
    this.delay = delay;
    this.limit = limit;
  }

  /** This worker does not do such a job. The capability's policy decides where it goes. */
  public static OutcomeException declined(String reason) {
    return new OutcomeException("declined", reason, null);
  }

  /** The work cannot succeed on this worker, so it is not retried here. */
  public static OutcomeException failed(String reason) {
    return new OutcomeException("failed", reason, null);
  }

  /** The same, with the cause's stack trace as the reason. */
  public static OutcomeException failed(Throwable cause) {
    return failed(Execution.describe(cause));
  }

  /** Something that the worker needs is down. The job waits, and spends no retry. */
  public static OutcomeException unavailable(String reason) {
    return new OutcomeException("unavailable", reason, null);
  }

  /** The same, when it has said how long to wait. */
  public static OutcomeException unavailable(String reason, Duration delay) {
    return new OutcomeException("unavailable", reason, delay);
  }

  /** The same, and pauses the job's key of one of its limits for that long. Other keys go on. */
  public static OutcomeException pauseLimit(String reason, String limit, Duration delay) {
    return new OutcomeException("unavailable", reason, Objects.requireNonNull(delay, "delay"), Objects.requireNonNull(limit, "limit"));
  }

  /** Has the job run again after a delay, without spending a retry. */
  public static OutcomeException snooze(Duration delay) {
    return new OutcomeException("snooze", null, delay);
  }

  ObjectNode result() {
    var result = Json.object().put("outcome", outcome);
    if (getMessage() != null) {
      result.put("reason", Execution.storable(getMessage()));
    }
    if (delay != null) {
      result.put("delay", Json.duration(delay));
    }
    return limit == null ? result : result.put("limit", limit);
  }
}
