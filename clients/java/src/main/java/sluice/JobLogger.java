package sluice;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Locale;
import org.slf4j.Logger;
import org.slf4j.Marker;
import org.slf4j.event.Level;
import org.slf4j.helpers.MessageFormatter;

/** A Logger that writes to one job's log. It is a proxy, since SLF4J 1.7 and 2 share no base class that is of any help. */
final class JobLogger implements InvocationHandler {
  private static final String NAME = "sluice.job";

  private final JobLog log;

  private JobLogger(JobLog log) {
    this.log = log;
  }

  static Logger of(JobLog log) {
    return (Logger) Proxy.newProxyInstance(Logger.class.getClassLoader(), new Class<?>[] {Logger.class}, new JobLogger(log));
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    if (method.isDefault()) {
      return InvocationHandler.invokeDefault(proxy, method, arguments);
    }
    return switch (method.getName()) {
      case "getName", "toString" -> NAME;
      case "hashCode" -> System.identityHashCode(proxy);
      case "equals" -> proxy == arguments[0];
      case "trace", "debug", "info", "warn", "error" -> {
        write(method, arguments);
        yield null;
      }
      default -> true; // Each level is enabled.
    };
  }

  private void write(Method method, Object[] arguments) {
    int format = method.getParameterTypes()[0] == Marker.class ? 1 : 0;
    var values = method.isVarArgs() ? (Object[]) arguments[format + 1] : Arrays.copyOfRange(arguments, format + 1, arguments.length);
    var line = MessageFormatter.arrayFormat((String) arguments[format], values);
    log.write(Level.valueOf(method.getName().toUpperCase(Locale.ROOT)), line.getMessage(), line.getThrowable());
  }
}
