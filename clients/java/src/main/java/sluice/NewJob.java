package sluice;

import com.fasterxml.jackson.annotation.JsonValue;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.time.Instant;

/** A job to enqueue: an object of {@code sluice.submit}. Each method sets the field of its name and returns this job. */
public final class NewJob {
  final ObjectNode fields = Json.object();

  private NewJob() {}

  /** Makes a job without input. */
  public static NewJob of(String capability) {
    return new NewJob().set("capability", capability);
  }

  /** Makes a job whose input is what Jackson makes of a record, a map or a {@code JsonNode}. */
  public static NewJob of(String capability, Object input) {
    return of(capability).set("input", input);
  }

  public NewJob tenant(String tenant) {
    return set("tenant", tenant);
  }

  /** While a job of this tenant and capability with this key is retained, no other is added. */
  public NewJob key(String key) {
    return set("key", key);
  }

  public NewJob runAt(Instant time) {
    return set("run_at", time.toString());
  }

  public NewJob startBy(Instant time) {
    return set("start_by", time.toString());
  }

  /** From 1, which goes first, to 4. */
  public NewJob priority(int priority) {
    return set("priority", priority);
  }

  /** Bounds the time that an attempt may go without progress, in place of its worker's timeout. */
  public NewJob timeout(Duration timeout) {
    return set("timeout", Json.duration(timeout));
  }

  /** Adds a named limit that the job needs room in, under a key. */
  public NewJob limit(String name, String key) {
    return limit(name, key, 1);
  }

  /** Does the same with a cost. {@link Attempt#used} puts an estimate right. */
  public NewJob limit(String name, String key, int cost) {
    fields.withArray("limits").addObject().put("name", name).put("key", key).put("cost", cost);
    return this;
  }

  /** Adds one of up to 16 tags to find the job by, which its children inherit. */
  public NewJob tag(String name, String value) {
    var tags = fields.has("tags") ? (ObjectNode) fields.get("tags") : fields.putObject("tags");
    tags.put(name, value);
    return this;
  }

  /** Has a spawned child outlive its parent's cancel. */
  public NewJob detached() {
    return set("detached", true);
  }

  public NewJob groupKey(String key) {
    return set("group_key", key);
  }

  public NewJob orderKey(String key) {
    return set("order_key", key);
  }

  /** Names this job, for later jobs of the same call to come after. */
  public NewJob ref(String ref) {
    return set("ref", ref);
  }

  /** Adds a job that must succeed first. */
  public NewJob after(long id) {
    fields.withArray("after").add(id);
    return this;
  }

  /** Adds an earlier job of the same call that must succeed first. */
  public NewJob after(String ref) {
    fields.withArray("after").add(ref);
    return this;
  }

  /** Has the job run once its parents are final, however they ended. */
  public NewJob afterEnded() {
    return set("after_mode", "ended");
  }

  /** While a job with this debounce key has not started, it takes this input and waits anew, up to maxWait in all. */
  public NewJob debounce(String key, Duration wait, Duration maxWait) {
    fields.putObject("debounce").put("key", key).put("wait", Json.duration(wait)).put("max_wait", Json.duration(maxWait));
    return this;
  }

  /** Lets a job be part of a body for {@link Attempt#call}. */
  @JsonValue
  ObjectNode json() {
    return fields;
  }

  private NewJob set(String name, Object value) {
    fields.set(name, Json.tree(value));
    return this;
  }
}
