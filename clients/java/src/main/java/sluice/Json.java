package sluice;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamWriteConstraints;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * Values as Sluice reads and writes them. The protocol is in trees of Jackson 2, with no call that 2.13 lacks. An
 * application's own types go through Jackson 3 if it has that. What Jackson cannot do is an IllegalArgumentException.
 */
final class Json {
  /** An input may be 1,000 levels deep, and lies a few levels down in a claim. */
  static final int DEEPEST = 1100;

  private static final boolean HAS_JACKSON_3 = Versions.hasJackson3();

  /** Reads whatever a node may send, so that one odd input cannot spoil a claim of many. Numbers keep every digit. */
  static final ObjectMapper MAPPER = mapper();

  private Json() {}

  private static ObjectMapper mapper() {
    Versions.requireJackson();
    var mapper = JsonMapper.builder(factory()).addModule(new Times()).findAndAddModules();
    if (HAS_JACKSON_3) {
      mapper.addModule(Jackson3.treesForJackson2());
    }
    return mapper
        .nodeFactory(new JsonNodeFactory(/* bigDecimalExact= */ true))
        .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
        .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, DeserializationFeature.ACCEPT_FLOAT_AS_INT)
        .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)
        .build();
  }

  private static JsonFactory factory() {
    // Half of a surrogate pair then reaches the node, which refuses it, and does not become a "?".
    var factory = JsonFactory.builder().enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();
    int minor = factory.version().getMinorVersion();
    if (minor >= 15) { // Jackson had no limits before, and gained more in the next version.
      var reading = StreamReadConstraints.builder().maxNestingDepth(DEEPEST);
      reading.maxNumberLength(Integer.MAX_VALUE).maxStringLength(Integer.MAX_VALUE);
      if (minor >= 16) {
        reading.maxNameLength(Integer.MAX_VALUE);
        factory.setStreamWriteConstraints(StreamWriteConstraints.builder().maxNestingDepth(DEEPEST).build());
      }
      factory.setStreamReadConstraints(reading.build());
    }
    return factory;
  }

  static ObjectNode object() {
    return MAPPER.createObjectNode();
  }

  /** Returns the object in a field, which it adds if there is none. */
  static ObjectNode objectIn(ObjectNode parent, String field) {
    return parent.get(field) instanceof ObjectNode object ? object : parent.putObject(field);
  }

  static List<String> fields(JsonNode object) {
    var names = new ArrayList<String>();
    object.fieldNames().forEachRemaining(names::add);
    return names;
  }

  /** Goes by way of text, since Jackson's own conversion widens 0.1f to 0.10000000149011612. */
  static JsonNode tree(Object value) {
    return parse(text(value));
  }

  static JsonNode parse(String text) {
    try {
      return MAPPER.readTree(text);
    } catch (JsonProcessingException e) {
      throw new IllegalArgumentException(e.getOriginalMessage(), e);
    }
  }

  static String text(Object value) {
    try {
      return HAS_JACKSON_3 && !(value instanceof JsonNode) ? Jackson3.text(value) : MAPPER.writeValueAsString(value);
    } catch (JsonProcessingException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
  }

  static <T> T value(JsonNode tree, Class<T> type) {
    try {
      return HAS_JACKSON_3 && !JsonNode.class.isAssignableFrom(type)
          ? Jackson3.value(text(tree), type)
          : MAPPER.treeToValue(tree, type);
    } catch (JsonProcessingException e) {
      throw new IllegalArgumentException(e.getOriginalMessage(), e);
    }
  }

  static String duration(Duration span) {
    return span.toMillis() + "ms";
  }
}
