package sluice.quartz;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Map.entry;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Date;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.function.Function;
import org.quartz.JobDataMap;
import org.quartz.JobPersistenceException;
import org.quartz.spi.ClassLoadHelper;

/**
 * Job data as bytes. It is written as a serialized map, and read in three forms, which the first byte tells apart:
 *
 * <ul>
 *   <li>any serialized map, such as the JobDataMap of a JDBC store;
 *   <li>a properties file, as a JDBC store with useProperties has;
 *   <li>each value's name, class and text in UTF-8, with a zero byte before each of the three. SQL can write this one.
 * </ul>
 */
final class JobData {
  private static final byte SERIALIZED = (byte) 0xac;
  private static final byte TYPED = 0;
  private static final Map<String, Function<String, Object>> READERS =
      Map.ofEntries(
          entry("null", text -> null),
          entry("java.lang.String", text -> text),
          entry("java.lang.Character", text -> text.charAt(0)),
          entry("java.lang.Boolean", Boolean::valueOf),
          entry("java.lang.Byte", Byte::valueOf),
          entry("java.lang.Short", Short::valueOf),
          entry("java.lang.Integer", Integer::valueOf),
          entry("java.lang.Long", Long::valueOf),
          entry("java.lang.Float", Float::valueOf),
          entry("java.lang.Double", Double::valueOf),
          entry("java.math.BigDecimal", BigDecimal::new),
          entry("java.math.BigInteger", BigInteger::new),
          entry("java.util.Date", text -> Date.from(Instant.parse(text))),
          entry("java.sql.Date", text -> new java.sql.Date(Instant.parse(text).toEpochMilli())),
          entry("java.sql.Timestamp", text -> Timestamp.from(Instant.parse(text))),
          entry("java.time.Instant", Instant::parse),
          entry("java.time.LocalDate", LocalDate::parse),
          entry("java.time.LocalDateTime", LocalDateTime::parse));

  private final ClassLoadHelper classes;

  JobData(ClassLoadHelper classes) {
    this.classes = classes;
  }

  /** Returns null for an empty map. */
  static byte[] write(JobDataMap data, Object owner) throws JobPersistenceException {
    if (data.isEmpty()) {
      return null;
    }
    return serialize(new HashMap<>(data.getWrappedMap()), "the job data of " + owner);
  }

  static byte[] serialize(Object value, String what) throws JobPersistenceException {
    var bytes = new ByteArrayOutputStream();
    try (var out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    } catch (IOException | RuntimeException e) {
      throw new JobPersistenceException(what + " cannot be stored (" + e + "): make all of it Serializable", e);
    }
    return bytes.toByteArray();
  }

  JobDataMap read(byte[] bytes, Object owner) throws JobPersistenceException {
    var data = new JobDataMap();
    if (bytes == null || bytes.length == 0) {
      return data;
    }
    try {
      var kept = bytes[0] == SERIALIZED ? (Map<?, ?>) deserialize(bytes) : bytes[0] == TYPED ? typed(bytes) : properties(bytes);
      if (kept != null) {
        kept.forEach((name, value) -> data.put((String) name, value));
      }
    } catch (IOException | ClassNotFoundException | RuntimeException | LinkageError e) {
      throw new JobPersistenceException("the job data of " + owner + " cannot be read (" + e + "): restore its classes, or store it anew", e);
    }
    data.clearDirtyFlag();
    return data;
  }

  /** Finds classes as Quartz finds those of jobs, which in a container or under Spring's devtools is not where this class is. */
  Object deserialize(byte[] bytes) throws IOException, ClassNotFoundException {
    try (var in =
        new ObjectInputStream(new ByteArrayInputStream(bytes)) {
          @Override
          protected Class<?> resolveClass(ObjectStreamClass type) throws IOException, ClassNotFoundException {
            try {
              return Class.forName(type.getName(), false, classes.getClassLoader());
            } catch (ClassNotFoundException e) {
              return super.resolveClass(type);
            }
          }
        }) {
      return in.readObject();
    }
  }

  private static Map<?, ?> properties(byte[] bytes) throws IOException {
    var properties = new Properties();
    properties.load(new ByteArrayInputStream(bytes));
    return properties;
  }

  private static Map<?, ?> typed(byte[] bytes) throws ClassNotFoundException {
    var values = new HashMap<String, Object>();
    var parts = new String(bytes, UTF_8).split("\0", -1);
    for (int i = 1; i < parts.length; i += 3) {
      var reader = READERS.get(parts[i + 1]);
      if (reader == null) {
        throw new ClassNotFoundException(parts[i + 1]);
      }
      values.put(parts[i], reader.apply(parts[i + 2]));
    }
    return values;
  }
}
