package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Locale;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.stream.StreamSupport;

/** What a job keeps is JSON. It is read as the type that the code gives, and only if it fits that exactly. */
final class Kept {
  private Kept() {}

  /** Throws IllegalArgumentException if kept does not fit, and not only where Jackson would. */
  static <T> T read(JsonNode kept, Class<T> type) {
    return read(kept, type, (given, rewritten) -> difference(given, rewritten, "it"));
  }

  /** Reads what another party sent, which may have more fields than the type or fewer, but not only others. */
  static <T> T readSent(JsonNode sent, Class<T> type) {
    return read(sent, type, Kept::noOverlap);
  }

  private static Optional<String> noOverlap(JsonNode sent, JsonNode rewritten) {
    boolean foreign = sent.isObject() && !sent.isEmpty() && rewritten.isObject() && !rewritten.isEmpty()
        && Json.fields(sent).stream().noneMatch(rewritten::has);
    return foreign ? inFields(sent, rewritten, "it") : Optional.empty();
  }

  private static <T> T read(JsonNode kept, Class<T> type, BiFunction<JsonNode, JsonNode, Optional<String>> compare) {
    if (kept == null) {
      return null;
    }
    T value = Json.value(kept, type);
    if (type == Void.class || type == Object.class || JsonNode.class.isAssignableFrom(type)) {
      return value;
    }
    // Whatever Jackson has dropped, defaulted or coerced shows once the value is written again.
    var fault = compare.apply(kept, Json.tree(value));
    if (fault.isPresent()) {
      throw new IllegalArgumentException(fault.get());
    }
    return value;
  }

  /** Compares fields and types, and no values. */
  private static Optional<String> difference(JsonNode kept, JsonNode rewritten, String path) {
    if (kept.getNodeType() != rewritten.getNodeType()) {
      return Optional.of(path + " is of type " + typeOf(kept) + ", not " + typeOf(rewritten));
    }
    return kept.isArray() ? inElements(kept, rewritten, path) : inFields(kept, rewritten, path);
  }

  private static Optional<String> inElements(JsonNode kept, JsonNode rewritten, String path) {
    for (int i = 0; i < kept.size(); i++) {
      var element = kept.get(i);
      var fault = difference(element, rewritten.path(i), path + "[" + i + "]");
      // A set has an order of its own.
      if (fault.isPresent()
          && StreamSupport.stream(rewritten.spliterator(), false).allMatch(other -> difference(element, other, path).isPresent())) {
        return fault;
      }
    }
    return Optional.empty();
  }

  private static Optional<String> inFields(JsonNode kept, JsonNode rewritten, String path) {
    for (var name : Json.fields(kept)) {
      if (rewritten.has(name)) {
        var fault = difference(kept.get(name), rewritten.get(name), path + "." + name);
        if (fault.isPresent()) {
          return fault;
        }
      } else if (!kept.get(name).isNull()) {
        return Optional.of(path + " has the unknown field " + name);
      }
    }
    return Json.fields(rewritten).stream().filter(name -> !kept.has(name)).findFirst().map(name -> path + " lacks the field " + name);
  }

  private static String typeOf(JsonNode value) {
    return value.getNodeType().name().toLowerCase(Locale.ROOT);
  }
}
