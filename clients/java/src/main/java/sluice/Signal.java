package sluice;

/** The signal that a wait has taken. */
public record Signal<T>(String name, T payload) {}
