package sluice;

/**
 * How a job has ended.
 *
 * @param output is null unless it has succeeded
 * @param reason says why it has faulted, was cancelled or waits, and may be null
 */
public record Result<T>(long id, State state, T output, String reason) {
  /** The three final states, and one for all the others. */
  public enum State {
    SUCCEEDED,
    FAULTED,
    CANCELLED,
    UNFINISHED;

    static State of(String state) {
      return switch (state) {
        case "succeeded" -> SUCCEEDED;
        case "faulted" -> FAULTED;
        case "cancelled" -> CANCELLED;
        default -> UNFINISHED;
      };
    }
  }

  public boolean succeeded() {
    return state == State.SUCCEEDED;
  }
}
